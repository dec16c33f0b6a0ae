import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from bnn_jax import transforms

KEY = jax.random.key(0)
PARAMS = {"a": jnp.zeros(40_000), "b": jnp.zeros(40_000)}


def steps(tx, gradients):
    state, moves = tx.init(PARAMS), []
    for gradient in gradients:
        updates, state = tx.update(jax.tree.map(lambda p, g=gradient: p + g, PARAMS), state, PARAMS)
        moves.append(updates)
    return moves


@pytest.mark.parametrize(("temperature", "deviation"), [(1, 0.1), (0.25, 0.05)])
def test_sgld_noise_is_the_root_of_the_step(temperature, deviation):
    first, second = steps(transforms.sgld(0.5, 100, KEY, temperature), [0.0, 0.0])
    assert first["a"].std() == pytest.approx(deviation, rel=0.015)
    correlation = np.corrcoef([first["a"], first["b"], second["a"]])
    assert np.abs(correlation - np.eye(3)).max() < 0.02, "noise must be fresh for each step and leaf"


def test_psgld_noise_scales_with_the_root_of_the_preconditioner():
    (move,) = steps(transforms.psgld(0.5, 100, KEY), [0.25])  # G = 4
    assert move["a"].std() == pytest.approx(0.2, rel=0.015)
    assert move["a"].mean() == pytest.approx(-0.5, abs=0.005)


def test_at_zero_temperature_they_are_sgd_and_rmsprop():
    gradients, schedule = [2.0, -1.0, 0.5], optax.linear_schedule(0.3, 0.1, 3)
    rmsprop = optax.rmsprop(schedule, 0.99, 1e-5, initial_scale=4.0, eps_in_sqrt=False)
    for ours, theirs in [(transforms.sgld, optax.sgd(schedule)), (transforms.psgld, rmsprop)]:
        for got, expected in zip(steps(ours(schedule, 9, KEY, 0), gradients), steps(theirs, gradients), strict=True):
            assert_allclose(got["a"][0], expected["a"][0], rtol=1e-5)


def test_a_frozen_preconditioner_ignores_later_gradients():
    moves = steps(transforms.psgld(1.0, 9, KEY, 0, freeze_after=1), [2.0, 50.0])
    assert_allclose(moves[1]["a"][0], -25, rtol=1e-4)
