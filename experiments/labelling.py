"""usage: python -m experiments.labelling [--sets=NAME,...] [--seeds=N] [--first_seed=N]

Simulates labelling jobs with `ActiveLearner` and its defaults, and replaces those sets' rows of
docs/results/labelling.csv. A job takes about 20 seconds on one core, or 90 on Banking77.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

from bnn_jax import ActiveLearner, cli
from bnn_jax.cli import terminal
from bnn_jax.cli.arguments import Arguments
from bnn_jax.data import loading
from bnn_jax.data.dataset import Dataset, DataSettings
from bnn_jax.device import compilation
from bnn_jax.labelling.similar import Likeness
from experiments.results.markdown import markdown

FILE = Path(__file__).parents[1] / "docs" / "results" / "labelling.csv"
KINDS = {
    "Banking77": ("banking77",),
    "Clean tables": ("letter", "pendigits", "segment", "spambase", "splice", "page_blocks"),
    "Noisy tables": ("waveform", "credit_g", "cmc"),
    "Regressions": ("concrete", "power", "wine"),
}
_MOST_TABLE_ROWS = 4_000
_WRONG_SHARE = 0.05


def job(data: Dataset, seed: int, wrong_share: float, turns: tuple[int, ...]) -> Iterator[dict[str, Any]]:
    """What is said at so many labels, beside the truth on the unlabelled rows. A share of the answers is wrong.

    The truth is what the labeller would answer, mistakes included. The classes of texts are not declared.
    """
    generator, is_text = np.random.default_rng(seed), data.name == "banking77"
    kept = generator.permutation(len(data.x))[: None if is_text else _MOST_TABLE_ROWS]
    x, y, classes = data.x[kept], data.y[kept], len(data.classes)
    is_wrong = generator.random(len(y)) < wrong_share
    if classes:
        y[is_wrong] = (y[is_wrong] + generator.integers(1, classes, is_wrong.sum())) % classes
        y = np.char.mod("class %d", y)
    declared = np.unique(y) if classes and not is_text else None
    learner = ActiveLearner(x, classes=declared, task=data.task, seed=seed)
    for labels in turns:
        while (count := len(learner.labelled)) < labels:
            rows = learner.ask(40 if is_text and count >= 40 else 20)
            learner.tell(rows, y[rows])
        if not (found := learner.estimate):  # copies among the first rows
            continue
        predicted, free = learner.posterior.summary(x)["prediction"], np.setdiff1d(np.arange(len(x)), learner.labelled)
        record = {"wrong_share": wrong_share, "labels": labels} | found.model_dump(include={"value", "low", "high"})
        if not classes:
            yield record | {"truth": np.sqrt(np.mean(np.square(predicted - y)[free]))}
            continue
        is_right, accepted = np.array(learner.posterior.classes)[predicted] == y, learner.accepted(0.95)
        record |= {"truth": is_right[free].mean(), "accepted": len(accepted) / len(free)}
        record |= {"accepted_right": is_right[accepted].mean() if len(accepted) else np.nan}
        yield record | {"wrong": is_wrong[learner.labelled].sum(), "offered": is_wrong[learner.suspects].sum()}


def hunts(data: Dataset, seed: int) -> Iterator[dict[str, Any]]:
    """For each class of about 1%, the share that is found from one example in as many labels as it has rows."""
    every_row, generator = np.arange(len(data.x)), np.random.default_rng(seed)
    likeness = Likeness(data.x, data.scaling(DataSettings(), data.x, every_row))
    for wanted in np.flatnonzero(np.abs(np.bincount(data.y) / len(data.y) - 0.01) < 0.003):
        is_member = data.y == wanted
        is_labelled = every_row == generator.choice(every_row[is_member])
        for _ in range(is_member.sum() - 1):
            masks = (is_labelled & is_member, is_labelled & ~is_member, ~is_labelled)
            is_labelled[likeness.best(*map(np.flatnonzero, masks))] = True
        yield {"labels": is_member.sum(), "found": is_labelled[is_member].mean()}


def _records(name: str, seed: int) -> Iterator[dict[str, Any]]:
    data = loading.load(DataSettings(name=f"named:{name}"))
    turns = (40, 80, 120, 200, 320) if name == "banking77" else (40, 80, 140, 200)
    yield from job(data, seed, 0.0, turns)
    if name in (*KINDS["Banking77"], *KINDS["Clean tables"]):
        yield from job(data, seed + 1_000, _WRONG_SHARE, turns)
    if name == "banking77":
        yield from hunts(data, seed)


def table(records: pd.DataFrame) -> str:
    """The table of docs/labelling.md."""
    lines, turns = [], records.dropna(subset="truth")
    for kind, names in KINDS.items():
        for wrong_share, own in turns[turns.set.isin(names)].groupby("wrong_share"):
            held = ((own.low <= own.truth) & (own.truth <= own.high)).sum()
            right = f"{own.accepted_right.mean():.1%}" if own.accepted_right.notna().any() else ""
            lines.append(
                {
                    "Jobs": f"{kind}, 5% wrong" if wrong_share else kind,
                    "Interval holds": f"{held} of {len(own)}",
                    "Rows accepted": f"{own.accepted.mean():.0%}" if own.accepted.notna().any() else "",
                    "Of those, right": right,
                    "Wrong labels offered": f"{own.offered.sum() / own.wrong.sum():.0%}" if wrong_share else "",
                }
            )
    return markdown(list(lines[0]), [list(line.values()) for line in lines])


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_list("sets", [name for own in KINDS.values() for name in own], "The data sets.", flag_values=values)
    flags.DEFINE_integer("seeds", 2, "How many seeds.", lower_bound=1, flag_values=values)
    flags.DEFINE_integer("first_seed", 0, "The method was chosen on seeds 100 and 101.", flag_values=values)


def main(arguments: Arguments) -> None:
    compilation.enable_cache()
    first = arguments.flags.first_seed
    records = pd.read_csv(FILE) if FILE.exists() else pd.DataFrame(columns=["set", "seed"])
    for name in arguments.flags.sets:
        for seed in range(first, first + arguments.flags.seeds):
            with warnings.catch_warnings(action="ignore"):
                new = pd.DataFrame({"set": name, "seed": seed} | record for record in _records(name, seed))
            records = pd.concat([records[(records.set != name) | (records.seed != seed)], new])
            records.to_csv(FILE, index=False, float_format="%.4g")
    terminal.say(table(records))


if __name__ == "__main__":
    sys.exit(cli.run_command(sys.modules[__name__], sys.argv[1:]))
