import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bnn_jax import transforms
from tests.linear_regression import LinearRegression

RATE, FRICTION, CHAINS = 0.6, 0.3, 20_000


@jax.jit
def final_positions(mean, precision, rows, temperature):
    tx = transforms.sghmc(RATE, rows, jax.random.key(0), temperature, friction=FRICTION)

    def step(_, carry):
        params, state = carry
        updates, state = tx.update((params - mean[None]) @ precision / rows, state)
        return params + updates, state

    start = jnp.zeros((CHAINS, 3))
    return jax.lax.fori_loop(0, 120, step, (start, tx.init(start)))[0]


@pytest.mark.parametrize(("rows", "temperature"), [(10, 1.0), (40, 1.0), (40, 0.25)])
def test_the_chain_has_the_stationary_moments_of_its_discrete_steps(rows, temperature):
    exact = LinearRegression(rows)
    precision = exact.precision - RATE * exact.precision @ exact.precision / (2 * (2 - FRICTION) * rows)
    draws = np.asarray(final_positions(exact.mean, exact.precision, rows, temperature))
    standard = (draws - exact.mean) @ np.linalg.cholesky(precision / temperature)
    np.testing.assert_allclose(standard.mean(0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(standard.T), np.eye(3), atol=0.04)


def test_full_friction_is_sgld_and_a_schedule_is_read_at_each_step():
    def second_update(make, **options):
        tx, grads = make(lambda step: 0.1 * (1 + step), 50, jax.random.key(1), **options), jnp.array([1.0, -2.0])
        return tx.update(grads, tx.update(grads, tx.init(grads))[1])[0]

    ours, sgld = jax.jit(lambda: (second_update(transforms.sghmc, friction=1.0), second_update(transforms.sgld)))()
    np.testing.assert_allclose(ours, sgld, rtol=1e-6)
