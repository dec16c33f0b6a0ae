"""These tests compile hundreds of tiny programs and run each briefly, so they ask XLA to spare its optimisers."""

import jax
import pytest
from jax._src import compiler

_QUICK = {"xla_llvm_disable_expensive_passes": True}
if jax.__version_info__ < (0, 11):
    _QUICK["xla_cpu_use_fusion_emitters"] = False


@pytest.fixture
def optimisation():
    """A test that fits for long asks for level 1, at which the programs run four times as fast."""
    return 0


@pytest.fixture(autouse=True)
def quick_compiles(monkeypatch, optimisation):
    """Compiling becomes several times quicker. XLA_FLAGS, the public way, would bind every other test too."""
    options, quick = compiler.get_compile_options, _QUICK | {"xla_backend_optimization_level": optimisation}

    def quick_options(*arguments, env_options_overrides=None, **others):
        return options(*arguments, env_options_overrides=quick | (env_options_overrides or {}), **others)

    monkeypatch.setattr(compiler, "get_compile_options", quick_options)


@pytest.fixture(autouse=True, scope="module")
def forget_quick_programs():
    """They round differently, and other tests compare their own results with another process's, bit for bit."""
    yield
    jax.clear_caches()
