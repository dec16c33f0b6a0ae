"""The two usual non-Bayesian baselines, which spread a batch over the network's features."""

import functools

import chex
import jax
import jax.numpy as jnp

from bnn_jax.acquisition.selectors import greedily, perturbed
from bnn_jax.metrics import log_predictive


def _squared_distances(points: jax.Array, row: jax.Array) -> jax.Array:
    return jnp.square(points - points[row][None]).sum(1)


@functools.partial(jax.jit, static_argnames="k")
def coreset(
    key: jax.Array, features: jax.Array, labelled: jax.Array, k: int, available: jax.Array | None = None
) -> jax.Array:
    """Greedy k-centres (Sener and Savarese, 2018): each pick is the row farthest from all labelled or picked.

    `features` are [N, F], and `labelled` [N] marks the rows that already have labels, which are never picked.
    """
    chex.assert_shape(labelled, features.shape[:1])
    features, labelled = features.astype(jnp.result_type(float)), labelled.astype(bool)
    spoilt = ~jnp.isfinite(features).all(1)
    (centres,) = jnp.nonzero(labelled, size=len(labelled))

    def approach(nearest: jax.Array, row: jax.Array) -> jax.Array:
        return jnp.fmin(nearest, _squared_distances(features, row))

    far = jnp.full(len(features), jnp.inf)
    nearest = jax.lax.fori_loop(0, labelled.sum(), lambda index, nearest: approach(nearest, centres[index]), far)
    return greedily(
        key,
        len(features),
        k,
        ~labelled if available is None else available & ~labelled,
        nearest,
        score=lambda nearest, turn, key: jnp.where(spoilt, jnp.nan, nearest),
        absorb=lambda nearest, turn, key, row: approach(nearest, row),
    )[0]


@functools.partial(jax.jit, static_argnames="k")
def badge(
    key: jax.Array, logits: jax.Array, features: jax.Array, k: int, available: jax.Array | None = None
) -> jax.Array:
    """BADGE (Ash et al., 2020): k-means++ seeding on the last layer's gradients at the predicted labels.

    `logits` are [T, N, C] and `features` [N, F]. A gradient is the outer product of a residual and the
    features, so distances come from the two factors and the [N, C·F] array is never made.
    """
    p = jnp.exp(log_predictive(logits))
    chex.assert_equal_shape_prefix([p, features], 1)
    residuals = p - jax.nn.one_hot(p.argmax(1), p.shape[1])
    norms = jnp.square(residuals).sum(1) * jnp.square(features).sum(1)

    def score(nearest: jax.Array, turn: jax.Array, key: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(norms), jnp.where(turn == 0, norms, perturbed(key, nearest)), jnp.nan)

    def absorb(nearest: jax.Array, turn: jax.Array, key: jax.Array, row: jax.Array) -> jax.Array:
        inner = (residuals * residuals[row][None]).sum(1) * (features * features[row][None]).sum(1)
        return jnp.fmin(nearest, norms + norms[row] - 2 * inner)

    return greedily(key, len(p), k, available, jnp.full(len(p), jnp.inf), score, absorb)[0]
