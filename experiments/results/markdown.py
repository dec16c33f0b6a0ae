"""Numbers and tables as the manual writes them."""

from collections.abc import Iterable, Sequence

from bnn_jax.report.statistics import Difference
from bnn_jax.report.tables import pipe_table, with_interval

NOT_RUN = "not run"


def markdown(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [["" if cell is None else str(cell) for cell in row] for row in rows]
    if not lines:
        return "Not run."
    return pipe_table([columns, ["---"] * len(columns), *lines])


def signed(value: float, decimals: int = 3) -> str:
    # A rank correlation can lie exactly between two roundings, where its last bit would decide.
    settled = round(float(value), 10)
    return f"{settled:+.{decimals}f}".replace("-", "−")


def gap_text(gap: Difference | None) -> str:
    if not gap:
        return NOT_RUN
    would_vanish = gap.interval and max(map(abs, gap.interval)) < 5e-4
    return with_interval(gap.mean, gap.interval, lambda value: signed(value, 5 if would_vanish else 3))
