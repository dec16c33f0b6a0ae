"""The fidelity study's data sets side by side: a table, a figure, and whether gain follows fidelity."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bnn_jax import files, style
from bnn_jax.report import comparisons, fidelity, groups, tables, verdicts
from bnn_jax.report.comparisons import Comparison

TABLE, FIGURE = "fidelity.csv", "fidelity.png"
FLOOR = "HMC again"
# The premise in two halves: faithful predictions score well, and faithful scores choose rows well.
_CLAIMS = (("total_variation", "baseline"), ("bald_rank_correlation", "random"))
_AGAINST = {"baseline": "the baseline", "random": "its own random rows"}
_FEWEST_TO_CORRELATE = 4
_OFF_THE_SCALE = 20  # times the median gain, beyond which one failure would flatten all the rest


@dataclasses.dataclass(frozen=True, eq=False)
class Point:
    """A method's fidelity, and its log-likelihood area over the `baseline` and over its own `random` arm."""

    method: str
    measures: dict[str, float]
    gains: dict[str, Comparison]


def points_of(workdir: Path) -> list[Point]:
    """One data set's methods, and last the noise floor."""
    closeness = fidelity.read(workdir / fidelity.FILE)
    found = comparisons.compare(groups.load_sweep(workdir))
    areas = [c for c in verdicts.select(found, metric="nll", statistic="area") if c.question in _AGAINST]
    points = []
    for method, own in fidelity.gains(closeness, found).items():
        by_arm = [{c.question: c for c in areas if c.arm is comparison.arm} for comparison in own]
        points += [Point(method, closeness.methods[method], gains) for gains in by_arm or [{}]]
    return [*points, Point(FLOOR, closeness.noise_floor, {})]


def write(folders: Sequence[Path], root: Path) -> str:
    """Writes the table and the figure into `root`, and returns the correlations as text."""
    by_data = {folder.name: points_of(folder) for folder in folders}
    header = ["data", "method", *fidelity.MEASURES]
    header += [f"gain_over_{question}{part}" for question in _AGAINST for part in ("", "_low", "_high", "_verdict")]
    rows = [[data, *_row(point)] for data, points in by_data.items() for point in points]
    files.write_text(root / TABLE, tables.as_csv([header, *rows]))
    with style.styled():
        style.save(_figure(by_data), root / FIGURE, dpi=110)
    return "\n".join(f"{data}: {correlation(points, *claim)}" for data, points in by_data.items() for claim in _CLAIMS)


def correlation(points: Sequence[Point], measure: str, question: str) -> str:
    pairs = [
        (point.measures[measure], point.gains[question].difference.mean) for point in _having(points, measure, question)
    ]
    subject = f"{fidelity.MEASURES[measure]} against gain over {_AGAINST[question]}"
    if len(pairs) < _FEWEST_TO_CORRELATE:
        return f"{subject}: too few methods to correlate."
    return f"{subject}: Spearman's ρ is {scipy.stats.spearmanr(pairs).statistic:+.2f} over {len(pairs)} methods."


def _having(points: Sequence[Point], measure: str, question: str) -> list[Point]:
    return [point for point in points if measure in point.measures and question in point.gains]


def _row(point: Point) -> list[Any]:
    cells: list[Any] = [point.method, *map(point.measures.get, fidelity.MEASURES)]
    for gain in map(point.gains.get, _AGAINST):
        cells += [gain.difference.mean, *(gain.difference.interval or [None] * 2), gain.verdict] if gain else [None] * 4
    return [round(cell, 4) if isinstance(cell, float) else cell for cell in cells]


def _figure(by_data: dict[str, list[Point]]) -> Figure:
    figure, axes = style.panels(len(_CLAIMS), len(by_data), (max(3.6, 7 / len(by_data)), 3.4))
    methods = dict.fromkeys(point.method for points in by_data.values() for point in points if point.gains)
    looks: dict[str, Any] = {
        method: {
            "color": style.COLOURS[index % len(style.COLOURS)],
            "marker": style.MARKERS[index % len(style.MARKERS)],
        }
        for index, method in enumerate(methods)
    }
    handles = {method: Line2D([], [], linestyle="", **look) for method, look in looks.items()}
    for row, (measure, question) in zip(axes, _CLAIMS, strict=True):
        row[0].set_ylabel(f"Log-likelihood area over\n{_AGAINST[question]}")
        for panel, (data, points) in zip(row, by_data.items(), strict=True):
            panel.set(title=data, xlabel=f"{fidelity.MEASURES[measure]}, against HMC")
            panel.axhline(0, color="black", linewidth=0.8)
            if floor := points[-1].measures.get(measure):
                handles[FLOOR] = panel.axvline(floor, color="grey", linestyle="--", linewidth=1)
            gaps = {point: point.gains[question].difference for point in _having(points, measure, question)}
            for point, gap in gaps.items():
                if abs(gap.mean) > _OFF_THE_SCALE * np.median([abs(other.mean) for other in gaps.values()]):
                    panel.set_title(f"{panel.get_title()}\n{point.method} is off the scale, at {gap.mean:+.2g}")
                    continue
                reach = gap.interval and gap.interval[1] - gap.mean
                panel.errorbar(point.measures[measure], gap.mean, reach, elinewidth=1, **looks[point.method])
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=2 + len(by_data))
    return figure
