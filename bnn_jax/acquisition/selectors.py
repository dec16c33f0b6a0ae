"""Turning scores into a batch of distinct rows."""

import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp

from bnn_jax.acquisition.information import bald


@functools.partial(jax.jit, static_argnames="k")
def top_k(key: jax.Array, scores: jax.Array, k: int, available: jax.Array | None = None) -> jax.Array:
    """The `k` rows with the highest `scores` [N], best first. The key breaks ties, and NaN ranks last.

    Only rows where `available` [N] is true are picked; if they run out, the rest of the result is −1.
    """
    chex.assert_rank(scores, 1)
    available = _mask(available, len(scores), k)
    scores = scores.astype(jnp.result_type(float))
    spoilt = jnp.isnan(scores)
    tie_break = jax.random.bits(key, scores.shape)
    rows = jnp.lexsort((tie_break, jnp.where(spoilt, 0, -scores), spoilt + 2 * ~available))[:k]
    return jnp.where(available[rows], rows, -1)


@functools.partial(jax.jit, static_argnames="k")
def power_sample(
    key: jax.Array, scores: jax.Array, k: int, available: jax.Array | None = None, beta: float = 1.0
) -> jax.Array:
    """`k` distinct rows, drawn with probability proportional to `scores` [N] to the power `beta`.

    Rows that score 0 or less come after all others. `available` is as for `top_k`.
    """
    noise_key, tie_key = jax.random.split(key)
    return top_k(tie_key, perturbed(noise_key, scores, beta), k, available)


@functools.partial(jax.jit, static_argnames="k")
def power_bald(
    key: jax.Array, logits: jax.Array, k: int, available: jax.Array | None = None, beta: float = 1.0
) -> jax.Array:
    """PowerBALD (Kirsch et al., 2023): `power_sample` on the BALD scores of `logits` [T, N, C]."""
    return power_sample(key, bald(logits), k, available, beta)


def perturbed(key: jax.Array, scores: jax.Array, beta: float = 1.0) -> jax.Array:
    """Log `scores` [N] plus Gumbel noise: their order is a sample without replacement."""
    return beta * jnp.log(jnp.maximum(scores, 0)) + jax.random.gumbel(key, scores.shape)


def greedily(
    key: jax.Array,
    rows: int,
    k: int,
    available: jax.Array | None,
    state: Any,
    score: Callable[[Any, jax.Array, jax.Array], jax.Array],
    absorb: Callable[[Any, jax.Array, jax.Array, jax.Array], Any],
) -> tuple[jax.Array, jax.Array]:
    """Picks `k` rows one at a time, and returns them [k] with their scores [k] at the time.

    `score(state, turn, key)` gives [rows], and `absorb(state, turn, key, row)` the state after a pick.
    """

    def pick(carry: tuple[Any, jax.Array], turn: jax.Array) -> tuple[Any, tuple[jax.Array, jax.Array]]:
        state, free = carry
        score_key, tie_key, absorb_key = jax.random.split(jax.random.fold_in(key, turn), 3)
        scores = score(state, turn, score_key)
        row = top_k(tie_key, scores, 1, free)[0]
        return (absorb(state, turn, absorb_key, row), free.at[row].set(False)), (row, scores[row])

    return jax.lax.scan(pick, (state, _mask(available, rows, k)), jnp.arange(k))[1]


def _mask(available: jax.Array | None, rows: int, k: int) -> jax.Array:
    if not 0 <= k <= rows:
        raise ValueError(f"Cannot pick k={k} distinct rows out of {rows}.")
    mask = jnp.ones(rows, bool) if available is None else jnp.asarray(available, bool)
    chex.assert_shape(mask, (rows,))
    return mask
