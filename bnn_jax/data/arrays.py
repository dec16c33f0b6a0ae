"""Making a data set from the user's arrays."""

import numpy as np
from numpy.typing import ArrayLike

from bnn_jax.data import precision
from bnn_jax.data.dataset import Dataset
from bnn_jax.data.encoding import ArrayEncoding
from bnn_jax.data.limits import MOST_CLASSES
from bnn_jax.errors import UserError


def from_arrays(
    name: str, x: ArrayLike, y: ArrayLike, task: str, test: tuple[ArrayLike, ArrayLike] | None = None
) -> Dataset:
    """Checks inputs `x` [N, ...] and labels `y` [N], and those of a `test` split if there is one.

    Whole-number labels from 0 up are positions among the outputs. Any others are sorted and numbered.
    """
    pairs = [_checked(name, x, y)] + ([_checked(f"{name}'s test split", *test)] if test else [])
    shape = pairs[0][0].shape[1:]
    if pairs[-1][0].shape[1:] != shape:
        raise UserError(f"{name} has rows of shape {shape}, but test rows of shape {pairs[-1][0].shape[1:]}.")
    labels = np.concatenate([labels for _, labels in pairs])
    classes, codes = _number_classes(name, labels) if task == "classification" else ((), _targets(name, labels))
    raw = pairs[0][0]
    loses_digits = not np.can_cast(raw.dtype, np.float32)
    offsets = precision.offsets(raw.reshape(-1, shape[-1]), name) if loses_digits else np.zeros(0)
    encoding = ArrayEncoding(shape, offsets=tuple(offsets.tolist()) if offsets.any() else ())
    inputs = [x if x.dtype == np.uint8 else x.astype(np.float32, copy=False) for x in (encoding(x) for x, _ in pairs)]
    test_x, test_y = (inputs[1], codes[len(raw) :]) if test else (None, None)
    blanks = sum(int(np.isnan(x).sum()) for x in inputs if x.dtype != np.uint8)
    notes = (f"NaN inputs in {name} are imputed with their feature's mean, {blanks:,} in all.",) if blanks else ()
    return Dataset(name, inputs[0], codes[: len(raw)], classes, test_x, test_y, raw_encoding=encoding, notes=notes)


def _checked(name: str, raw_x: ArrayLike, raw_y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.asarray(raw_x), np.asarray(raw_y)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim == 0 or y.ndim != 1 or len(x) != len(y) or not x.size:
        raise UserError(f"{name} needs x of shape [N, ...] and y of shape [N], not {x.shape} and {y.shape}.")
    if x.dtype.kind not in "biuf":
        raise UserError(f"{name} must have numbers in x, not {x.dtype}. For text columns, use a table.")
    x = x[..., None] if x.ndim in (1, 3) else x  # one feature, or grey images
    if (infinite := np.isinf(x).reshape(len(x), -1).any(1)).any():
        raise UserError(f"Row {infinite.argmax()} of {name} holds an infinite input. Mend it, or make it NaN.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise UserError(f"Row {np.isfinite(y).argmin()} of {name} has no finite label. Mend or drop it.")
    return x, y


def _number_classes(name: str, labels: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    if labels.dtype.kind == "f":
        if (labels != np.round(labels)).any():
            raise UserError(f"{name} has labels that are not whole numbers. For a target, set the task to regression.")
        labels = labels.astype(np.int64)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < MOST_CLASSES:
        values, codes = np.arange(int(labels.max()) + 1), labels
    else:
        values, codes = np.unique(labels.astype(str) if labels.dtype.kind in "OS" else labels, return_inverse=True)
    if not 2 <= (count := len(np.unique(codes))) <= MOST_CLASSES:
        raise UserError(
            f"{name} has {count:,} distinct labels, and classification takes 2 to {MOST_CLASSES:,}. "
            "For a numeric target, set the task to regression."
        )
    return tuple(map(str, values)), codes.astype(np.int32)


def _targets(name: str, labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "biuf":
        raise UserError(f"A regression needs numbers as labels, but {name} has {labels.dtype}.")
    return precision.targets(labels.astype(np.float64), f"The target of {name}")
