"""Turning raw inputs into a data set's rows, in a form that is saved with a posterior."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypedDict

import numpy as np

from bnn_jax.errors import UserError

logger = logging.getLogger(__name__)


class Encoding(Protocol):
    """A frozen dataclass whose fields survive a trip through JSON, with lists for tuples."""

    kind: ClassVar[str]

    def __call__(self, raw: Any) -> np.ndarray:
        """Rows [N, ...] like those that the model was trained on."""


@dataclasses.dataclass(frozen=True)
class ArrayEncoding:
    """Arrays whose rows have `shape`, to which a margin of zeros is added if they are images.

    Grey images may come without their channel axis, a single feature without its column axis, and any row
    flattened. `offsets`, if there are any, are subtracted along the last axis.
    """

    kind: ClassVar[str] = "array"
    shape: tuple[int, ...]
    margin: int = 0
    offsets: tuple[float, ...] = ()

    def __call__(self, raw: Any) -> np.ndarray:
        x, shape = np.asarray(raw), tuple(self.shape)
        if self.margin and x.shape[1:] == (shape[0] + 2 * self.margin, shape[1] + 2 * self.margin, shape[2]):
            return x
        accepted = {shape, (int(np.prod(shape)),), shape[:-1] if shape[-1] == 1 else shape}
        if x.ndim == 0 or x.shape[1:] not in accepted or x.dtype.kind not in "biuf":
            raise UserError(f"Expected numbers of shape [N, {str(shape)[1:-1]}], got {x.dtype} {x.shape}.")
        x = x.reshape(len(x), *shape)
        x = (x - np.array(self.offsets)).astype(np.float32) if self.offsets else x
        margin = (self.margin, self.margin)
        return np.pad(x, ((0, 0), margin, margin, (0, 0))) if self.margin else x


class Column(TypedDict):
    """An input column: a "number" or "date" less its `offset`, or a "category" among `categories`."""

    name: str
    kind: str
    offset: float
    categories: list[str]


@dataclasses.dataclass(frozen=True)
class TableEncoding:
    """A DataFrame, or the path of a table. Columns are found by name, and any others are ignored."""

    kind: ClassVar[str] = "table"
    columns: tuple[Column, ...]
    decimal: str = "auto"

    def __call__(self, raw: Any) -> np.ndarray:
        from bnn_jax.data.tables.columns import encode, from_memory
        from bnn_jax.data.tables.table import read_table

        names = [column["name"] for column in self.columns]
        is_path = isinstance(raw, str | os.PathLike)
        table = read_table(Path(raw).expanduser(), names, self.decimal) if is_path else from_memory(raw, names)
        x, notes = encode(table, self.columns)
        for note in (*table.notes, *notes):
            logger.warning(note)
        return x


@dataclasses.dataclass(frozen=True)
class ImageEncoding:
    """Paths of images, a folder of them in the order of their paths, or pixels of the right size.

    `mode` is Pillow's: "L" for grey, "RGB", or "F" for grey of more than 8 bits.
    """

    kind: ClassVar[str] = "image"
    height: int
    width: int
    mode: str

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3 if self.mode == "RGB" else 1

    def __call__(self, raw: Any) -> np.ndarray:
        from bnn_jax.data.image_folder import find_images, read_images

        items = [raw] if isinstance(raw, str | os.PathLike) else raw if hasattr(raw, "shape") else list(raw)
        if not all(isinstance(item, str | os.PathLike) for item in items):
            return ArrayEncoding(self.shape)(items)
        paths = [Path(item).expanduser() for item in items]
        return read_images([f for path in paths for f in (find_images(path)[0] if path.is_dir() else [path])], self)
