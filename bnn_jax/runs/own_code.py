"""Loading the user's Python files: configs, and objects named as `FILE.py:NAME`."""

import hashlib
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from bnn_jax.errors import UserError, unknown


def is_reference(name: object) -> bool:
    return isinstance(name, str) and (".py:" in name or name.endswith(".py"))


def parts(reference: str) -> tuple[Path, str]:
    """The file and the name in `FILE.py:NAME`."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise UserError(f"Name the object as well as the file, as in {reference.rstrip(':')}:Mine.")
    return Path(file).expanduser(), name


def absolute(reference: str) -> str:
    """The same reference, for use from another working directory."""
    path, name = parts(reference)
    return f"{path.resolve()}:{name}"


def fingerprint(reference: str) -> str:
    """A hash of the file, so that an edit to it makes a different run."""
    return hashlib.sha256(_read(parts(reference)[0])).hexdigest()[:16]


def load(reference: str) -> Any:
    path, name = parts(reference)
    module = load_module(path)
    if not hasattr(module, name):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == module.__name__]
        raise unknown(f"name in {path}:", name, own)
    return getattr(module, name)


def load_module(path: Path) -> types.ModuleType:
    """Runs the file once per content, so that its classes stay equal and their compiled programs are reused."""
    source = _read(path)
    name = f"bnn_jax_user_{hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path.resolve())
    sys.path.insert(0, str(path.resolve().parent))  # so that it can import its neighbours
    try:
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        del sys.modules[name]
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == module.__file__]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{place} failed to load: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.resolve().parent))
    return module


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Paths start from the working directory.") from None
