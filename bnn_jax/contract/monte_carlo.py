"""Monte Carlo error, measured between independent fits so that a chain's autocorrelation is included."""

import numpy as np
from scipy import special

_CHANCE_OF_MISSING = 0.002


def interval(estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds [K] that hold all K expectations of `estimates` [fits, K] at once, 499 times in 500 or more."""
    fits, quantities = estimates.shape
    reach = special.stdtrit(fits - 1, 1 - _CHANCE_OF_MISSING / (2 * quantities))
    error = reach * estimates.std(0, ddof=1) / np.sqrt(fits)
    return estimates.mean(0) - error, estimates.mean(0) + error
