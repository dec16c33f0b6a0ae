"""Improved variational online Newton: mean-field variational inference in the shape of an optimiser."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from bnn_jax.transforms.langevin import rate_at
from bnn_jax.transforms.noise import normal_like


class NewtonState(NamedTuple):
    """q is N(`mean`, 1/`precision`), weight by weight."""

    step: jax.Array
    key: jax.Array
    mean: Any
    precision: Any
    momentum: Any

    def sample(self, key: jax.Array) -> Any:
        """One draw of the parameters from q."""
        noise = normal_like(key, self.mean)
        return jax.tree.map(lambda m, s, xi: m + xi * jax.lax.rsqrt(s), self.mean, self.precision, noise)


def ivon(
    learning_rate: optax.ScalarOrSchedule,
    num_data: chex.Numeric,
    key: jax.Array,
    temperature: chex.Numeric = 1.0,
    *,
    initial_deviation: float = 0.02,
    b1: float = 0.9,
    b2: chex.Numeric = 0.999,
) -> optax.GradientTransformation:
    """IVON (Shen et al., 2024), which fits q = N(m, 1/s) to the posterior at temperature τ > 0.

    Each update moves the parameters to a fresh draw θ from q, so an ordinary training loop takes its gradient
    g in the right place. The result is the state: `state.mean`, `state.precision` and `state.sample(key)`.

        ŝ = (N/τ)·g·(θ − m)·s
        s ← s + (1 − b2)(ŝ − s) + ½(1 − b2)²(ŝ − s)²/s
        m ← m − η·(s₀/s)·ḡ

    ḡ is the debiased running mean of g with decay `b1`, and s starts at s₀ = 1/`initial_deviation`², so η is
    at first the rate of SGD. The other arguments are those of `sgld`.

    >>> tx = ivon(0.1, num_data=500, key=jax.random.key(0))
    >>> updates, state = tx.update(mean_loss_grads, tx.init(params), params)
    """
    start = initial_deviation**-2

    def init(params: optax.Params) -> NewtonState:
        precision = jax.tree.map(lambda value: jnp.full_like(value, start), params)
        return NewtonState(jnp.zeros((), jnp.int32), key, params, precision, jax.tree.map(jnp.zeros_like, params))

    def update(grads: Any, state: Any, params: optax.Params | None = None) -> tuple[Any, NewtonState]:
        if params is None:
            raise ValueError("ivon needs the parameters: call update(grads, state, params).")
        gain = jnp.where(state.step == 0, 0, 1 - b2)  # the first parameters are the mean, not a draw

        def learn(s: jax.Array, g: jax.Array, draw: jax.Array, m: jax.Array) -> jax.Array:
            change = gain * (num_data / temperature * g * (draw - m) - 1)
            return (s * (1 + change + change**2 / 2)).astype(s.dtype)  # which is positive for any change

        step = optax.safe_increment(state.step)
        precision = jax.tree.map(learn, state.precision, grads, params, state.mean)
        momentum = jax.tree.map(lambda old, g: b1 * old + (1 - b1) * g, state.momentum, grads)
        rate = rate_at(learning_rate, state.step) * start / (1 - b1**step)
        mean = jax.tree.map(lambda m, g, s: (m - rate * g / s).astype(m.dtype), state.mean, momentum, precision)
        state = NewtonState(step, state.key, mean, precision, momentum)
        return jax.tree.map(jnp.subtract, state.sample(jax.random.fold_in(state.key, step)), params), state

    return optax.GradientTransformation(init, update)
