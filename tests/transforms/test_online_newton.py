import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bnn_jax import transforms

TX = transforms.ivon(0.1, 10, jax.random.key(0), temperature=2.0, initial_deviation=0.5, b1=0.0, b2=0.9)


def test_one_step_by_hand():
    # s = 4 and θ − m = 0.5, so gradients of 1 and −100 estimate ŝ = (10/2)·g·0.5·4 = 10 and −1000.
    state = TX.init(jnp.zeros(2))._replace(step=jnp.array(1))
    _, state = jax.jit(TX.update)(jnp.array([1.0, -100.0]), state, jnp.full(2, 0.5))
    precision = np.array([4 + 0.6 + 0.6**2 / 8, 4 - 100.4 + 100.4**2 / 8])
    np.testing.assert_allclose(state.precision, precision, rtol=1e-5)
    np.testing.assert_allclose(state.mean, -0.1 * 4 / precision * [1, -100], rtol=1e-5)


def test_an_update_moves_the_parameters_to_a_draw_and_the_first_keeps_the_precision():
    params = jnp.ones(10_000)
    updates, state = jax.jit(TX.update)(params, TX.init(params), params)
    np.testing.assert_allclose(state.precision, 4)
    np.testing.assert_allclose([np.mean(params + updates), np.std(updates)], [0.9, 0.5], atol=0.015)


def test_it_asks_for_the_parameters():
    with pytest.raises(ValueError, match="needs the parameters"):
        TX.update(jnp.ones(2), TX.init(jnp.ones(2)))
