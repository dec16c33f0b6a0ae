"""The page's tables, as Markdown. `BLOCKS` names each as the page's markers do."""

import collections
import functools
from collections.abc import Callable

import numpy as np
import pandas as pd

from bnn_jax.configs._protocols import ACQUISITIONS
from bnn_jax.report import Sweep, arms, compare, verdicts
from bnn_jax.report.arms import Arm
from bnn_jax.report.comparisons import Comparison
from bnn_jax.report.fidelity import MEASURES
from experiments import labelling, uci, uncertainty
from experiments.fidelity import TABLE, read
from experiments.labels_saved import tables as saved
from experiments.results import agreement, archive, claims, standings, thesis, trials
from experiments.results.evidence import COMBINATIONS, Evidence, label, learner_of
from experiments.results.markdown import gap_text, markdown, signed


def _judged(comparison: Comparison | None, interval: bool = True) -> str | None:
    """In bold if the report calls it better or worse."""
    if not comparison:
        return None
    text = gap_text(comparison.difference) if interval else signed(comparison.difference.mean)
    return f"**{text}**" if comparison.verdict in ("better", "worse") else text


@functools.cache
def areas(evidence: Evidence, study: str) -> dict[tuple[str, str], Comparison]:
    """The study's log-likelihood areas, by each arm's label and the question asked."""
    found = compare(Sweep((evidence.studies[study],), ())) if study in evidence.studies else []
    return {(label(c.arm), c.question): c for c in verdicts.select(found, metric="nll", statistic="area")}


def ranked_learners(evidence: Evidence) -> dict[str, dict[str, Arm]]:
    """The digits study's arms by learner and acquisition, the learner with the best log-likelihood first."""
    learners: dict[str, dict[str, Arm]] = collections.defaultdict(dict)
    own = [arm for arm in evidence.arms_of("digits") if not arm.selector]
    for arm in sorted(own, key=lambda arm: arm.curves("nll").mean()):
        learners[learner_of(arm)][arm.settings["acquisition"]] = arm
    return learners


def digits(evidence: Evidence) -> str:
    found, rows = areas(evidence, "digits"), []
    for learner, own in ranked_learners(evidence).items():
        three = [own.get(name) for name in ACQUISITIONS]
        cells = [_judged(found.get((label(arm), "baseline"))) if arm else None for arm in three]
        errors = [f"{100 * (1 - arm.curves('accuracy')[:, -1].mean()):.1f}" if arm else "–" for arm in three]
        rows.append([f"`{learner}`", *cells, " / ".join(errors)])
    return markdown(["Method", "BALD", "Entropy", "Random", "Final error of the three, %"], rows)


def matrix(evidence: Evidence) -> str:
    found, replays = areas(evidence, "digits"), [arm for arm in evidence.arms_of("digits") if arm.selector]
    learners = sorted({arm.settings["method"] for arm in replays})
    rows = []
    for chooser in sorted({arms.stem(arm.selector) for arm in replays if arm.selector}):
        names = [chooser if chooser.startswith(f"{m} ") else f"{m} on rows of {chooser}" for m in learners]
        rows.append([f"`{chooser}`", *(_judged(found.get((name, "random")), interval=False) for name in names)])
    return markdown(["Rows chosen by", *(f"`{learner}`" for learner in learners)], rows)


def uci_regression(evidence: Evidence) -> str:
    rows = []
    for data, method, splits, rmse, log_likelihood in uci.table(uci.read_results(evidence.folder / uci.FILE)).rows:
        gal = [evidence.published("gal", str(data), m) * (method == "mc_dropout") for m in ("rmse", "log_likelihood")]
        rows.append([data, f"`{method}`", splits, rmse, gal[0], log_likelihood, gal[1]])
    return markdown(["Data", "Method", "Splits", "RMSE", "Gal", "Log-likelihood", "Gal"], rows)


def optimisers(evidence: Evidence, method: str) -> str:
    decimals = {"deviation": 3, "kl": 2, "train_nll": 3, "nll": 3, "error": 2}
    rows = [
        [{"adam": "Adam", "sgd": "SGD"}[row["optimiser"]], row["rate"], row["epochs"]]
        + [f"{float(row[key]):.{places}f}" if row[key] else "diverged" for key, places in decimals.items()]
        for row in evidence.rows("optimisers")
        if row["method"] == method
    ]
    columns = ["Median σ", "KL/N", "Training NLL", "Validation NLL", "Validation error, %"]
    return markdown(["Optimiser", "Rate", "Epochs", *columns], rows)


def redundant_pool(evidence: Evidence, study: str) -> str:
    found, rows = areas(evidence, study), []
    for arm in sorted(evidence.arms_of(study), key=lambda arm: (arm.settings["al.draws"], label(arm))):
        batch_rule = f"`{arm.settings['acquisition']}`", arm.settings["al.draws"], arm.settings.get(COMBINATIONS)
        final = (thesis.at_the_end(arm, metric) for metric in archive.TEST)
        rows.append([*batch_rule, _judged(found.get((label(arm), "random"))), *final])
    columns = ["Acquisition", "Draws", "Label combinations", "Log-likelihood area over `random`"]
    return markdown([*columns, "Final NLL", "Error, %", "ECE"], rows)


def thesis_claims(evidence: Evidence) -> str:
    rows = []
    for claim in claims.CLAIMS:
        found = claims.judge(claim, evidence)
        means = [gap.mean for gap in found.differences]
        if len(means) and found.asked > 1:
            support = f"{sum(mean > 0 for mean in means)} of {len(means)} differences agree"
            support += f", {found.for_it} for it and {found.against} against it significantly"
            support += f"; {found.asked - len(means)} not run" * (len(means) < found.asked)
        else:
            support = "".join(map(gap_text, found.differences))
        seeds = min((gap.pairs for gap in found.differences), default=None)
        verdict = f"**{found.verdict}**" + " as reduced" * (claim.study in claims.REDUCED and bool(means))
        rows.append([claim.source, claim.text, verdict, seeds, support])
    return markdown(["Source", "Claim", "Verdict", "Seeds", "Evidence"], rows)


def fidelity(evidence: Evidence) -> str:
    by_data = read(evidence.folder / TABLE)
    cells: dict[str, list[str]] = collections.defaultdict(list)
    for points in by_data.values():
        measures = points[list(MEASURES)].dropna(axis=1, how="all")
        for method, values in zip(points["method"], measures.to_numpy(), strict=True):
            cells[method].append(" / ".join("–" if np.isnan(v) else f"{v:.2f}".replace("-", "−") for v in values))
    return markdown(["Method", *by_data], ([f"`{method}`", *row] for method, row in cells.items()))


def cost(evidence: Evidence) -> str:
    seconds: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    for study, group in evidence.studies.items():
        for run in (run for arm in group.arms for run in arm.runs):
            seconds[study, run.device].append(run.metrics["seconds"][0])
    rows = [[f"`{study}`", f"{len(own):,}", f"{sum(own) / 60:.0f}", cpu] for (study, cpu), own in seconds.items()]
    return markdown(["Study", "Runs", "Minutes, summed", "Each run had one core of"], rows)


def _for_each(table: Callable[..., str], *studies: str, suffix: str = "") -> dict[str, Callable[[Evidence], str]]:
    return {study + suffix: functools.partial(table, study=study) for study in studies}


BLOCKS: dict[str, Callable[[Evidence], str]] = {
    **{f"{kind}_overall": lambda _, kind=kind: standings.overall(kind) for kind in ("method", "strategy")},
    **{f"{kind}_standings": lambda _, kind=kind: standings.by_track(kind) for kind in ("method", "strategy")},
    "coverage": lambda _: standings.coverage(),
    "controls": lambda _: standings.control_findings(),
    "fidelity_and_learning": lambda _: agreement.with_fidelity(standings.board("method")),
    **{f"saved_{track}": lambda _, track=track: saved.savings(saved.read(), track) for track in saved.TRACKS},
    "labelling": lambda _: labelling.table(pd.read_csv(labelling.FILE)),
    "uncertainty_peers": lambda _: uncertainty.peers_table(pd.read_csv(uncertainty.FILE)),
    **{table.__name__: table for table in (thesis_claims, digits, matrix, uci_regression, fidelity, cost)},
    **{table.__name__: table for table in (thesis.figure_4, thesis.figure_5, thesis.tables_9_11)},
    **_for_each(thesis.five_methods, "table_7", "table_4", "table_8"),
    **_for_each(thesis.untuned, "table_7", "table_4", suffix="_untuned"),
    **_for_each(thesis.last_round, "table_7", "table_4", "figure_2", suffix="_end"),
    **_for_each(thesis.passive, "table_1", "table_2", "table_5", "table_6"),
    **_for_each(thesis.poster, "homoscedastic", "heteroscedastic", "poster_mnist"),
    **_for_each(redundant_pool, "repeated_digits", "repeated_mnist", "kirsch"),
    **_for_each(trials.winners, "tuning_fashion", "tuning_mnist"),
    **_for_each(trials.every_trial, "tuning_digits"),
    **{f"optimisers_{method}": functools.partial(optimisers, method=method) for method in ("bbb_local", "vmg")},
}
