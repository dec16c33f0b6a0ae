"""The optimiser of every method that optimises: Adam, with a cosine decay on the fit's progress."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax

_ADAM = optax.scale_by_adam()
_FINAL_SHARE = 0.01


def init(params: Any) -> optax.OptState:
    return _ADAM.init(params)


def cosine(learning_rate: float, progress: chex.Numeric) -> jax.Array:
    """Falls from `learning_rate` to a hundredth of it as `progress` goes from 0 to 1."""
    return learning_rate * (_FINAL_SHARE + (1 - _FINAL_SHARE) * (1 + jnp.cos(jnp.pi * progress)) / 2)


def step(params: Any, grads: Any, state: optax.OptState, rate: chex.Numeric) -> tuple[Any, optax.OptState]:
    direction, state = _ADAM.update(grads, state)
    return jax.tree.map(lambda value, change: value - rate * change, params, direction), state
