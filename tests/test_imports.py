"""Imports run one way."""

import ast
import subprocess
import sys
from pathlib import Path

import bnn_jax

# A module may import from its own line and from those below.
LAYERS = [
    "__main__",
    "cli",
    "studies",
    "configs",
    "report contract labelling",
    "runs",
    "active",
    "training",
    "methods",
    "families",
    "posterior",
    "model",
    "networks convolution likelihoods priors",
    "data",
    "acquisition transforms",
    "metrics blocks style",
    "files fusion keys ranges",
    "errors __init__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_module_imports_from_a_layer_above_it():
    package, upward = Path(bnn_jax.__file__).parent, []
    for file in package.rglob("*.py"):
        own = file.relative_to(package).parts[0].removesuffix(".py")
        for name in imported_names(file):
            if name.startswith("bnn_jax.") and LEVEL[name.split(".")[1]] < LEVEL[own]:
                upward.append(f"{file.relative_to(package)} imports {name}")
    assert not upward


def test_the_loop_is_free_of_lax():
    for file in (Path(bnn_jax.__file__).parent / "active").glob("*.py"):
        assert "lax." not in file.read_text(), file


def test_the_kernels_need_only_jax_and_optax():
    code = "import sys; from bnn_jax import acquisition, metrics, transforms; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "jax" in loaded
    assert not {"flax", "distrax", "matplotlib", "pandas", "sklearn", "tensorflow_datasets"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(bnn_jax, name) is not None for name in bnn_jax.__all__)
