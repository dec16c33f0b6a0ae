"""Stochastic gradient Langevin dynamics, plain and preconditioned."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from bnn_jax.transforms.noise import normal_like


class LangevinState(NamedTuple):
    step: jax.Array
    key: jax.Array
    mean_square: Any  # pSGLD's running mean of squared gradients; None for SGLD


def rate_at(learning_rate: optax.ScalarOrSchedule, count: jax.Array) -> chex.Numeric:
    return learning_rate(count) if callable(learning_rate) else learning_rate


def _move(
    state: LangevinState, grads: Any, preconditioner: Any, rate: chex.Numeric, heat: chex.Numeric
) -> tuple[Any, LangevinState]:
    """Δ = −ηG·g + √(2η·heat·G)·ξ, where heat is τ/N."""
    noise = normal_like(jax.random.fold_in(state.key, state.step), grads)
    updates = jax.tree.map(
        lambda g, scale, xi: (-rate * scale * g + jnp.sqrt(2 * rate * heat * scale) * xi).astype(g.dtype),
        grads,
        preconditioner,
        noise,
    )
    return updates, state._replace(step=optax.safe_increment(state.step))


def sgld(
    learning_rate: optax.ScalarOrSchedule,
    num_data: chex.Numeric,
    key: jax.Array,
    temperature: chex.Numeric = 1.0,
) -> optax.GradientTransformation:
    """Stochastic gradient Langevin dynamics (Welling and Teh, 2011): Δ = −η·g + √(2ητ/N)·ξ.

    >>> tx = sgld(0.1, num_data=500, key=jax.random.key(0))
    >>> updates, state = tx.update(mean_loss_grads, tx.init(params), params)

    Args:
      learning_rate: η, or a schedule of the step count. The paper's ε is 2η/N.
      num_data: N, the number of labelled rows. It may be traced.
      key: Seeds the noise.
      temperature: τ. At 1 the chain samples the posterior, and at 0 it is gradient descent.
    """

    def init(params: optax.Params) -> LangevinState:
        return LangevinState(jnp.zeros((), jnp.int32), key, None)

    def update(grads: Any, state: Any, params: optax.Params | None = None) -> tuple[Any, LangevinState]:
        ones = jax.tree.map(lambda _: 1.0, grads)
        return _move(state, grads, ones, rate_at(learning_rate, state.step), temperature / num_data)

    return optax.GradientTransformation(init, update)


def psgld(
    learning_rate: optax.ScalarOrSchedule,
    num_data: chex.Numeric,
    key: jax.Array,
    temperature: chex.Numeric = 1.0,
    *,
    decay: float = 0.99,
    eps: float = 1e-5,
    freeze_after: chex.Numeric | None = None,
) -> optax.GradientTransformation:
    """SGLD with RMSprop's preconditioner (Li et al., 2016): Δ = −ηG·g + √(2ητG/N)·ξ, G = 1/(eps + √v).

    v is a running mean of g², started at the first squared gradient. A G that depends on the position
    biases the chain; `freeze_after` stops v after that many steps, which removes the bias. The other
    arguments are those of `sgld`.
    """

    def init(params: optax.Params) -> LangevinState:
        return LangevinState(jnp.zeros((), jnp.int32), key, jax.tree.map(jnp.zeros_like, params))

    def update(grads: Any, state: Any, params: optax.Params | None = None) -> tuple[Any, LangevinState]:
        frozen = False if freeze_after is None else state.step >= freeze_after
        gain = jnp.where(state.step == 0, 1.0, jnp.where(frozen, 0.0, 1 - decay))
        mean_square = jax.tree.map(lambda v, g: v + gain * (g * g - v), state.mean_square, grads)
        preconditioner = jax.tree.map(lambda v: 1 / (eps + jnp.sqrt(v)), mean_square)
        state = state._replace(mean_square=mean_square)
        return _move(state, grads, preconditioner, rate_at(learning_rate, state.step), temperature / num_data)

    return optax.GradientTransformation(init, update)
