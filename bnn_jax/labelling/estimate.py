"""Estimating accuracy from the rows that were chosen at random.

Rows chosen for their uncertainty are the hard ones, and rows labelled at will are anyone's guess, so neither
is scored. Both are trained on.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.stats

FEWEST_ROWS = 20

# Given a fold's number, the rows to train on and the rows to predict, returns predictions for the latter.
FitAndPredict = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Estimate:
    """An "accuracy" or "RMSE" over this many `rows`, with its 95% interval."""

    metric: str
    value: float
    low: float
    high: float
    rows: int


def cross_validate(
    fit_and_predict: FitAndPredict,
    y: np.ndarray,
    labelled: np.ndarray,
    random: np.ndarray,
    folds: int,
    generator: np.random.Generator,
) -> Estimate | None:
    """Scores each `random` row against `y` [N], with a model trained on the `labelled` rows outside its fold."""
    if len(random) < FEWEST_ROWS or not folds:
        return None
    parts = np.array_split(generator.permutation(random), min(folds, len(random)))
    predicted = np.concatenate([fit_and_predict(i, np.setdiff1d(labelled, part), part) for i, part in enumerate(parts)])
    truth = y[np.concatenate(parts)]
    if y.dtype.kind == "i":
        correct = int((predicted == truth).sum())
        low, high = scipy.stats.binomtest(correct, len(truth)).proportion_ci(method="wilson")
        return Estimate("accuracy", correct / len(truth), low, high, len(truth))
    squares = np.square(predicted.astype(np.float64) - truth)
    resampled = [generator.choice(squares, len(squares)).mean() for _ in range(2_000)]
    low, high = np.sqrt(np.quantile(resampled, [0.025, 0.975]))
    return Estimate("RMSE", float(np.sqrt(squares.mean())), float(low), float(high), len(truth))
