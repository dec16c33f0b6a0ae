"""Turning scores into a batch of distinct rows."""

import functools

import chex
import jax
import jax.numpy as jnp


@functools.partial(jax.jit, static_argnames="k")
def top_k(key: jax.Array, scores: jax.Array, k: int, available: jax.Array | None = None) -> jax.Array:
    """The `k` rows with the highest `scores` [N], best first. The key breaks ties, and NaN ranks last.

    Only rows where `available` [N] is true are picked; if they run out, the rest of the result is −1.
    """
    chex.assert_rank(scores, 1)
    if not 0 <= k <= len(scores):
        raise ValueError(f"Cannot pick k={k} distinct rows out of {len(scores)}.")
    available = jnp.ones(scores.shape, bool) if available is None else available.astype(bool)
    scores = scores.astype(jnp.result_type(float))
    spoilt = jnp.isnan(scores)
    tie_break = jax.random.bits(key, scores.shape)
    rows = jnp.lexsort((tie_break, jnp.where(spoilt, 0, -scores), spoilt + 2 * ~available))[:k]
    return jnp.where(available[rows], rows, -1)
