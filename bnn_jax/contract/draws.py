"""Checks of the draws: that they differ, follow from the seed, and are each one function of a row."""

import dataclasses

import numpy as np

from bnn_jax.contract.findings import Finding
from bnn_jax.contract.trial import Trial

# Programs of different shapes add in different orders, which moves float32 results by less than this.
_ROUNDING = 2e-5

FROM_THE_KEY = (
    "Take all randomness from the `key` that you are given, never from NumPy, the clock or a fixed seed, "
    "and keep nothing from one fit to the next."
)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.abs(first - second).max() <= _ROUNDING * max(1, np.abs(first).max())


def differ(trial: Trial) -> Finding:
    """The draws differ if, and only if, the method says that it is stochastic."""
    outputs = trial.outputs()
    count = len(outputs)
    distinct = sum(not any(_same(draw, earlier) for earlier in outputs[:t]) for t, draw in enumerate(outputs))
    if trial.method.stochastic and distinct == 1:
        seen = f"Its {count} draws are identical" if count > 1 else "It makes a single draw"
        return Finding(
            "draws",
            "FAULT",
            f"{seen}, though it says that it is stochastic. BALD would be zero on every row.",
            "Give each draw its own key, as with jax.random.split(key, draws). "
            "If it is a point estimate, declare `stochastic = False`.",
        )
    if not trial.method.stochastic and distinct > 1:
        return Finding(
            "draws",
            "FAULT",
            "Its draws differ, though it says that it is not stochastic. BALD would be refused for no reason.",
            "Remove `stochastic = False`, or return one draw.",
        )
    text = f"{distinct} of {count} draws are distinct." if distinct > 1 else "It is a point estimate, as it says."
    return Finding("draws", "ok", text)


def follow_the_seed(trial: Trial) -> Finding:
    """Call it after other fits, so that anything they leave behind shows."""
    if not _same(trial.outputs(), dataclasses.replace(trial).outputs()):
        text = "Two fits with the same seed and labels gave different draws, so no run could be repeated or resumed."
        return Finding("seeds", "FAULT", text, FROM_THE_KEY)
    if trial.method.stochastic and _same(trial.outputs(), trial.outputs(seed=1)):
        text = "Two seeds gave the same draws, so a sweep's seeds would not be independent."
        return Finding("seeds", "FAULT", text, FROM_THE_KEY)
    return Finding("seeds", "ok", "The same seed gives the same draws.")


def are_functions(trial: Trial) -> Finding:
    """A row's outputs do not depend on where it stands, or on what stands beside it."""
    x, whole = trial.probe, trial.outputs()

    def predict(rows: np.ndarray) -> np.ndarray:
        return np.asarray(trial.posterior().predict(rows))

    # Only the first of these needs a program for a new number of rows.
    half, order = len(x) // 2, np.random.default_rng(0).permutation(len(x))
    twice = np.tile(np.arange(half), 2)
    comparisons = {
        "predicted one at a time": (whole, np.concatenate([predict(row[None]) for row in x], axis=1)),
        "put in another order": (whole[:, order], predict(x[order])),
        "duplicated": (whole[:, twice], predict(x[twice])),
        "put beside larger rows": (whole[:, :half], predict(np.concatenate([x[:half], 100 * x[:half]]))[:, :half]),
    }
    if changed := [name for name, pair in comparisons.items() if not _same(*pair)]:
        return Finding(
            "rows",
            "FAULT",
            f"A draw's predictions change with the chunk of rows: when they are {', or '.join(changed)}. "
            "BALD may look right, but BatchBALD and EPIG would be wrong.",
            "A draw must be one fixed function. Sample weights or masks once, in `posterior`, and store them in "
            "`draws`. In `apply`, draw no noise and use `model.apply`, which has batch norm in evaluation mode.",
        )
    return Finding("rows", "ok", "Predictions stay the same when rows are chunked, permuted or duplicated.")
