"""Checking a saved array of predictions, and putting it in the form that the kernels take."""

import itertools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from bnn_jax.errors import UserError, unknown


def as_logits(array: ArrayLike, kind: Literal["logits", "probs", "log_probs"], axes: str = "TNC") -> jax.Array:
    """Returns `array` as float32 logits [T, N, C], or says what is wrong with it. It never guesses.

    Args:
      array: Predictions with three axes. It is not changed.
      kind: What the numbers are.
      axes: The order of the array's axes: T for draws, N for rows and C for classes.
    """
    if kind not in ("logits", "probs", "log_probs"):
        raise unknown("kind", kind, ("logits", "probs", "log_probs"))
    if sorted(axes) != ["C", "N", "T"]:
        raise UserError(f"axes must order the letters T (draws), N (rows) and C (classes), not '{axes}'.")
    values = np.asarray(array)
    if values.ndim != 3 or values.size == 0:
        raise UserError(
            f"Expected three non-empty axes ({axes}), got shape {values.shape}. "
            "For a single draw, add an axis of length 1."
        )
    values = values.astype(np.promote_types(values.dtype, np.float32))
    values = values.transpose([axes.index(axis) for axis in "TNC"])
    _refuse_where(np.isnan(values) | np.isposinf(values), "holds NaN or +inf")
    if kind == "probs":
        _refuse_where(values < 0, "holds a negative probability (are these logits?)")
    if kind != "logits":
        with np.errstate(over="ignore"):
            _check_sums(values if kind == "probs" else np.exp(values), axes)
    if kind == "probs":
        with np.errstate(divide="ignore"):
            values = np.log(values)
    _refuse_where(np.isneginf(values).all(-1, keepdims=True), "gives every class −inf")
    return jnp.asarray(values, jnp.float32)


def _refuse_where(faulty: np.ndarray | np.bool_, fault: str) -> None:
    if faulty.any():
        draw, row, _ = np.unravel_index(faulty.argmax(), faulty.shape)
        raise UserError(f"The prediction at draw {draw}, row {row} {fault}. Mend or drop it.")


def _check_sums(p: np.ndarray, axes: str) -> None:
    def misses_one(axis: int) -> np.ndarray:
        # Wide enough for float16, or for probabilities rounded to four places.
        return np.abs(p.sum(axis, keepdims=True) - 1) > 5e-3 + 5e-5 * p.shape[axis]

    if not misses_one(2).any():
        return
    for axis, letter in enumerate("TN"):
        if not misses_one(axis).any():
            orders = ("".join(order) for order in itertools.permutations("TNC"))
            fitting = [f'axes="{order}"' for order in orders if order[axes.index(letter)] == "C"]
            raise UserError(
                f"These probabilities sum to 1 along axis {axes.index(letter)}, not along the axis marked C. "
                f"Use {' or '.join(fitting)}, with T on the draws and N on the rows."
            )
    _refuse_where(misses_one(2), 'does not sum to 1 over the classes (for logits, use kind="logits")')
