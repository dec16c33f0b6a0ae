"""Keeping the variation of the user's numbers when they become float32, which holds seven digits."""

import numpy as np

from bnn_jax.errors import UserError

_LARGEST, _SMALLEST = 1e30, 1e-30  # float32's range, with room for arithmetic
_FAR = 1_000  # times its own range: how far from zero a column may lie before it is shifted


def offsets(values: np.ndarray, subject: str) -> np.ndarray:
    """What to subtract from each column of `values` [N, F] before the cast: 0, unless it lies far from zero.

    Standardising undoes any shift, so it does not matter which rows an offset was taken from.
    """
    low, high = (reduce(values, axis=0).astype(np.float64) for reduce in (np.fmin.reduce, np.fmax.reduce))
    spread = high - low
    if (np.maximum(-low, high) > _LARGEST).any() or ((spread > 0) & (spread < _SMALLEST)).any():
        raise UserError(f"{subject} holds numbers too large or too small for float32. Rescale them, or take logs.")
    return np.where((spread > 0) & (np.abs(low) > _FAR * spread), low, 0.0)


def targets(values: np.ndarray, subject: str) -> np.ndarray:
    """Real targets [N] as float32. They are never shifted, since predictions are in their units."""
    if offset := offsets(values[:, None], subject)[0]:
        raise UserError(
            f"{subject} varies by only {float(np.ptp(values)):.3g} around {offset:.10g}, which float32 would "
            f"blur. Subtract {offset:.10g} from it."
        )
    return values.astype(np.float32)
