"""Writing a study's figures and tables, in the report's formats."""

from pathlib import Path

from matplotlib.figure import Figure

from bnn_jax import files, style
from bnn_jax.errors import UserError
from bnn_jax.report.tables import Cell, Table, rounded

TableRows = list[list[Cell | str | int]]


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot use {path} as a folder: {error.strerror}. Choose another --workdir.") from None
    return path


@style.styled()
def save_figure(figure: Figure, folder: Path, name: str) -> Path:
    """Writes a PDF and a PNG, and returns the PNG's path."""
    for suffix in ("pdf", "png"):
        style.save(figure, folder / f"{name}.{suffix}")
    return folder / f"{name}.png"


def save_table(table: Table, folder: Path) -> None:
    for suffix, text in {"md": table.markdown(), "tex": table.latex(), "csv": table.csv()}.items():
        files.write_text(folder / f"{table.name}.{suffix}", text)


def number(value: float, scale: float | None = None) -> Cell:
    """A cell that shows `value` with the decimals that suit `scale`."""
    return Cell(rounded(float(value), scale), {"": float(value)})
