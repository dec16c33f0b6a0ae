"""The distance from the exact posterior of a linear regression, and the check of a claim to be exact.

Draws are read along the exact posterior's three principal axes, in its own standard deviations. There, exact
draws have a mean of 0 and a variance of 1.
"""

import numpy as np

from bnn_jax.contract import problems
from bnn_jax.contract.findings import Finding
from bnn_jax.contract.monte_carlo import interval
from bnn_jax.contract.trial import Trial

# A finite step size biases any sampler a little. This lies halfway, in ratio, to the commonest slip: a factor of 2.
VARIANCE_FACTOR = 1.4
MEAN_OFFSET = 0.3
_LOWEST = np.repeat([1 / VARIANCE_FACTOR, -MEAN_OFFSET], 3)
_HIGHEST = np.repeat([VARIANCE_FACTOR, MEAN_OFFSET], 3)
# Fits are added until Monte Carlo error cannot affect the verdict. Only long ones count against a method.
_LONGER = 4
_EFFORTS = ((1, 6), (1, 12), *((_LONGER, fits) for fits in (6, 12, 24, 48)))  # (multiple of the epochs, fits)


def moments(trial: Trial, seed: int = 0) -> np.ndarray:
    """One fit's variance along each axis, then its mean along each: [6]."""
    # Weights are read off predictions, which works whatever a method stores in its draws.
    design = np.c_[trial.probe, np.ones(len(trial.probe))]
    weights = np.linalg.lstsq(design, trial.outputs(seed)[..., 0].T, rcond=None)[0].T
    mean, precision = problems.exact_posterior(trial.problem)
    values, axes = np.linalg.eigh(precision)
    standard = (weights - mean) @ axes * np.sqrt(values)
    return np.concatenate([standard.var(0, ddof=min(1, len(standard) - 1)), standard.mean(0)])


def _describe(found: np.ndarray) -> str:
    variance, mean = found[:3], np.abs(found[3:]).max()
    return (
        f"On a linear regression its variance is {variance.min():.2f} to {variance.max():.2f} times the exact "
        f"one, by direction, and its mean is off by {mean:.2f} standard deviations."
    )


def distance(trial: Trial, comment: str) -> Finding:
    """The distance from one fit, which is not held against the method."""
    return Finding("exactness", "note", f"{_describe(moments(trial))} {comment}")


def holds(trial: Trial) -> Finding:
    """Passes only if the whole confidence interval is near the exact answer, so that luck cannot pass."""
    trials = {1: trial, _LONGER: trial.with_problem(epochs=_LONGER * trial.problem.epochs)}
    for length, fits in _EFFORTS:
        estimates = np.stack([moments(trials[length], seed) for seed in range(fits)])
        (low, high), seen = interval(estimates), _describe(estimates.mean(0))
        if ((low >= _LOWEST) & (high <= _HIGHEST)).all():
            return Finding("exactness", "ok", f"{seen} That bears out its claim to be exact ({fits} fits).")
        if length == _LONGER and ((high < _LOWEST) | (low > _HIGHEST)).any():
            return Finding(
                "exactness",
                "FAULT",
                f"It claims to be exact, but is far from the exact posterior. {seen} The limits are a factor of "
                f"{VARIANCE_FACTOR} and {MEAN_OFFSET} standard deviations.",
                "The target is exp(−N·loss), where the loss is mean NLL − log prior/N. Look for a lost factor of "
                "2 or N, a missing square root or prior, or too large a step. If it is meant as an "
                "approximation, remove `exact = True`.",
            )
    return Finding(
        "exactness",
        "FAULT",
        f"It claims to be exact, but {fits} long fits could not confirm that. {seen}",
        "A chain that mixes slowly needs a larger step, and one that is biased a smaller. Try both, "
        "or remove `exact = True`.",
    )
