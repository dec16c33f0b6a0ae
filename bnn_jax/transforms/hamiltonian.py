"""Stochastic gradient Hamiltonian Monte Carlo."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from bnn_jax.transforms.langevin import rate_at
from bnn_jax.transforms.noise import normal_like


class HamiltonianState(NamedTuple):
    step: jax.Array
    key: jax.Array
    velocity: Any


def sghmc(
    learning_rate: optax.ScalarOrSchedule,
    num_data: chex.Numeric,
    key: jax.Array,
    temperature: chex.Numeric = 1.0,
    *,
    friction: float = 0.1,
) -> optax.GradientTransformation:
    """SGLD with momentum (Chen et al., 2014): Δ ← (1 − α)·Δ − η·g + √(2αητ/N)·ξ.

    >>> tx = sghmc(0.01, num_data=500, key=jax.random.key(0))
    >>> updates, state = tx.update(mean_loss_grads, tx.init(params), params)

    `friction` is α, in (0, 1]: the chain travels about as far as SGLD's would at a rate of η/α, and at 1 it
    is SGLD. The noise of the minibatch is not subtracted. The other arguments are those of `sgld`.
    """

    def init(params: optax.Params) -> HamiltonianState:
        return HamiltonianState(jnp.zeros((), jnp.int32), key, jax.tree.map(jnp.zeros_like, params))

    def update(grads: Any, state: Any, params: optax.Params | None = None) -> tuple[Any, HamiltonianState]:
        rate = rate_at(learning_rate, state.step)
        spread = jnp.sqrt(2 * friction * rate * temperature / num_data)
        noise = normal_like(jax.random.fold_in(state.key, state.step), grads)
        velocity = jax.tree.map(
            lambda v, g, xi: ((1 - friction) * v - rate * g + spread * xi).astype(v.dtype), state.velocity, grads, noise
        )
        return velocity, HamiltonianState(optax.safe_increment(state.step), state.key, velocity)

    return optax.GradientTransformation(init, update)
