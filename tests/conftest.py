"""Settings for every test."""

import os

import hypothesis
import jax
import pytest

from bnn_jax.runs import compile_cache

jax.config.update("jax_numpy_rank_promotion", "raise")

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the user's own cache out of the tests, and lets tests and their subprocesses share programs."""
    os.environ["BNN_JAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    compile_cache.enable()
