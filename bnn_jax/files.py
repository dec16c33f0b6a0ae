"""Finding and making folders, and writing a file so that a kill or a full disk leaves it old or new, but whole."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

from bnn_jax.errors import UserError


def cache_folder() -> Path:
    """Where downloads and compiled programs are kept: `$BNN_JAX_CACHE`, or else the user's cache."""
    return Path(os.environ.get("BNN_JAX_CACHE") or platformdirs.user_cache_dir("bnn_jax")).expanduser()


def make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot use {path} as a folder: {error.strerror}. Choose another --workdir.") from None
    return path


def walk(
    root: Path, skip: Callable[[str], bool], on_error: Callable[[OSError], None]
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under `root` in order, with its files' names. Links are followed, but no folder is seen twice."""
    seen = set()
    for place, folders, names in os.walk(root, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(place)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not (name.startswith(".") or skip(name)))
        yield Path(place), names


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once the block has finished."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another folder, "
            "then run the same command again; what was saved before is intact."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
