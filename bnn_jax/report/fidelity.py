"""`fidelity.json`: how close each method is to HMC, set beside what it gains in active learning."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bnn_jax import style
from bnn_jax.errors import UserError
from bnn_jax.report import arms, verdicts
from bnn_jax.report.comparisons import Comparison
from bnn_jax.report.loading import number, printable, typed
from bnn_jax.report.tables import Cell, Table, rounded

FILE = "fidelity.json"
FORMAT = 1
MEASURES = {
    "agreement": "Agreement",
    "total_variation": "Total variation",
    "bald_rank_correlation": "BALD rank correlation",
    "batch_overlap": "Batch overlap",
}
UNCONVERGED = "HMC did not converge, so the fidelity figures are against an unreliable reference."


@dataclasses.dataclass(frozen=True)
class Fidelity:
    """The `MEASURES` that apply to each method, and to a second run of HMC."""

    methods: dict[str, dict[str, float]]
    noise_floor: dict[str, float]
    converged: bool


def read(path: Path) -> Fidelity:
    """The file at `path`, or a `UserError` that says how it is damaged."""
    try:
        stored = typed(json.loads(path.read_text(encoding="utf-8-sig")), dict, "Its content")
    except (OSError, UnicodeDecodeError, json.JSONDecodeError):
        raise UserError("It cannot be read as JSON.") from None
    if stored.get("format") != FORMAT:
        raise UserError(f"It has format {stored.get('format')!r:.20}, and this bnn_jax reads {FORMAT}.")
    methods = typed(stored.get("methods"), dict, "methods")
    return Fidelity(
        {printable(name): _measures(values, printable(name)) for name, values in methods.items()},
        _measures(stored.get("noise_floor"), "noise_floor"),
        typed(stored.get("converged"), bool, "converged"),
    )


def _measures(values: Any, name: str) -> dict[str, float]:
    typed(values, dict, name)
    return {key: number(values[key], f"{key} of {name}") for key in MEASURES if values.get(key) is not None}


def gains(fidelity: Fidelity, comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    """For each method, its arms' log-likelihood areas: over their random arms, or else over the baseline."""
    by_arm = {
        c.arm: c
        for question in ("baseline", "random")
        for c in verdicts.select(comparisons, question=question, metric="nll", statistic="area")
        if not c.arm.is_random and not c.arm.selector
    }
    return {
        method: [c for arm, c in by_arm.items() if _method(arm.settings["method"]) == _method(method)]
        for method in fidelity.methods
    }


def _method(name: str) -> str:
    return arms.stem({"method": name})


def table(fidelity: Fidelity, gains: Mapping[str, Sequence[Comparison]]) -> Table:
    def cells(measures: Mapping[str, float]) -> list[Cell | None]:
        return [Cell(rounded(measures[key]), {"": measures[key]}) if key in measures else None for key in MEASURES]

    rows: list[list[Cell | str | None]] = []
    for method, measures in fidelity.methods.items():
        own = [[c.arm.name, *cells(measures), verdicts.cell(c), c.reference.name] for c in gains.get(method, ())]
        rows += own or [[method, *cells(measures), None, None]]
    return Table(
        "fidelity",
        "Fidelity to HMC",
        ["Method", *MEASURES.values(), "Log-likelihood area", "Against"],
        [*rows, ["HMC again (noise floor)", *cells(fidelity.noise_floor), None, None]],
        "Lower total variation is closer to HMC; for the other measures, higher is."
        + ("" if fidelity.converged else f" {UNCONVERGED}"),
    ).without_blank_columns()


def figure(fidelity: Fidelity, gains: Mapping[str, Sequence[Comparison]]) -> Figure:
    """Gain against each measure. Call it inside `style.styled()`."""
    points = [(fidelity.methods[method], comparison) for method, own in gains.items() for comparison in own]
    keys = [key for key in MEASURES if any(key in measures for measures, _ in points)]
    size = (11 / max(len(keys), 3), 3.3 + 0.2 * (len(points) // 3))
    result, (row,) = style.panels(1, len(keys), size, sharey=True)
    handles = {}
    for index, (measures, comparison) in enumerate(points):
        gap, colour = comparison.difference, style.COLOURS[index % 7]
        face = colour if comparison.question == "random" else "white"
        look: dict[str, Any] = {"color": colour, "marker": style.MARKERS[index % 12], "markerfacecolor": face}
        handles[style.wrapped(comparison.arm.name, 40)] = Line2D([], [], linestyle="", **look)
        for panel, key in zip(row, keys, strict=True):
            if key in measures:
                panel.errorbar(measures[key], gap.mean, gap.interval and gap.interval[1] - gap.mean, **look)
    for panel, key in zip(row, keys, strict=True):
        panel.set_xlabel(MEASURES[key])
        panel.axhline(0, color="black", linewidth=0.8)
        if key in fidelity.noise_floor:
            floor = panel.axvline(fidelity.noise_floor[key], color=style.COLOURS[7], linestyle="--", linewidth=1)
            handles["HMC against itself"] = floor
    row[0].set_ylabel("Gain in log-likelihood area")
    result.legend(handles.values(), handles, loc="outside lower center", ncols=min(len(keys), 3), fontsize=9)
    return result
