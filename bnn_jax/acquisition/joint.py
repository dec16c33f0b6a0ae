"""BatchBALD: the batch whose labels, taken together, say most about the weights (Kirsch et al., 2019).

A row's gain is its BALD score given the labels already in the batch. Each combination of those labels
reweights the draws, so the gain is a mean of BALD scores over combinations: one matrix product, with no
joint probability small enough to underflow. Gains only shrink as the batch grows, so after each pick only
the rows that could still be the best are scored again.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from bnn_jax.acquisition.information import bald, entropy_of
from bnn_jax.acquisition.selectors import greedily
from bnn_jax.metrics import log_probabilities

_COMBINATIONS_PER_PASS = 250
_ROWS_PER_PASS = 128


class _Batch(NamedTuple):
    listed: jax.Array  # log p(combination | draw) [M, T], for every combination of the batch's labels
    sampled: jax.Array  # the same for a sample of combinations
    gains: jax.Array  # [N]: exact for the best rows, upper bounds for the rest, −inf where not available


@functools.partial(jax.jit, static_argnames=("k", "combinations"))
def batch_bald(
    key: jax.Array, logits: jax.Array, k: int, available: jax.Array | None = None, combinations: int = 10_000
) -> jax.Array:
    """`k` distinct rows of `logits` [T, N, C], in the order picked. `available` is as for `top_k`.

    The joint is exact while the batch has at most `combinations` label combinations, and after that is
    estimated from so many samples. T draws hold at most log T nats, so picks beyond that are arbitrary.
    """
    return batch_bald_gains(key, logits, k, available, combinations)[0]


@functools.partial(jax.jit, static_argnames=("k", "combinations"))
def batch_bald_gains(
    key: jax.Array, logits: jax.Array, k: int, available: jax.Array | None = None, combinations: int = 10_000
) -> tuple[jax.Array, jax.Array]:
    """The rows [k] of `batch_bald`, and what each added [k] to the batch's information about the weights."""
    draws, rows, classes = logits.shape
    log_p, alone = log_probabilities(logits), bald(logits)
    per_pass = min(_COMBINATIONS_PER_PASS, combinations)
    index = jnp.arange(math.ceil(combinations / per_pass) * per_pass)
    listable = sum(classes**size <= combinations for size in range(1, min(k, 31)))

    def absorb(batch: _Batch, turn: jax.Array, key: jax.Array, row: jax.Array) -> _Batch:
        own = jnp.where(jnp.isnan(alone[row]), -math.log(classes), log_p[:, row])
        listed = batch.listed + own.T[index // classes ** jnp.minimum(turn, listable) % classes]
        # Each sample stays with one draw for all its labels, and the draws share the samples evenly.
        sampled = batch.sampled + own.T[jax.random.categorical(key, own[index * draws // combinations % draws])]

        is_exact = turn < listable
        count = jnp.where(is_exact, classes ** jnp.minimum(turn + 1, listable), combinations)
        log_weights = jnp.where(is_exact, listed, sampled)
        evidence = jax.nn.logsumexp(log_weights, axis=1, keepdims=True)
        reweighting = jnp.where(jnp.isneginf(evidence), 0, jnp.exp(log_weights - evidence))
        chance = jnp.where(index < count, jnp.where(is_exact, jnp.exp(evidence[:, 0]) / draws, 1 / count), 0)
        passes = -(-count // per_pass)

        def gains_of(some: jax.Array) -> jax.Array:
            return _conditional_bald(log_p[:, some], reweighting, chance, per_pass, passes)

        bounds = batch.gains.at[row].set(-jnp.inf)
        return _Batch(listed, sampled, jax.lax.cond(turn < k - 1, lambda: _refresh(bounds, gains_of), lambda: bounds))

    empty = jnp.zeros((len(index), draws), log_p.dtype)
    start = _Batch(empty, empty, alone if available is None else jnp.where(available, alone, -jnp.inf))
    return greedily(key, rows, k, available, start, lambda batch, turn, key: batch.gains, absorb)


def _refresh(bounds: jax.Array, gains_of: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """Scores rows again, highest of the `bounds` [N] first, until none that is left could be the best."""
    width = min(_ROWS_PER_PASS, len(bounds))
    order = jnp.argsort(-bounds)  # NaN goes last

    def could_win(carry: tuple[jax.Array, jax.Array, jax.Array]) -> jax.Array:
        start, best, _ = carry
        return (start < len(bounds)) & (bounds[order[start]] >= best) & (bounds[order[start]] > 0)

    def rescore(carry: tuple[jax.Array, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array, jax.Array]:
        start, best, gains = carry
        some = jax.lax.dynamic_slice_in_dim(order, start, width)
        # The bound also keeps rounding from passing for information.
        fresh = jnp.minimum(jnp.maximum(gains_of(some), 0), bounds[some])
        return start + width, jnp.fmax(best, jnp.nanmax(fresh)), gains.at[some].set(fresh)

    return jax.lax.while_loop(could_win, rescore, (jnp.array(0), jnp.zeros((), bounds.dtype), bounds))[2]


def _conditional_bald(
    log_p: jax.Array, reweighting: jax.Array, chance: jax.Array, per_pass: int, passes: jax.Array
) -> jax.Array:
    """The BALD scores [N] of `log_p` [T, N, C] under each `reweighting` [M, T], averaged by `chance` [M]."""
    draws, rows, classes = log_p.shape
    p = jnp.exp(log_p).reshape(draws, -1)

    def add_pass(number: jax.Array, total: jax.Array) -> jax.Array:
        weights, share = (jax.lax.dynamic_slice_in_dim(a, number * per_pass, per_pass) for a in (reweighting, chance))
        given = jnp.matmul(weights, p, precision="highest")
        return total - jnp.matmul(share, given * jnp.log(jnp.maximum(given, 1e-30)), precision="highest")

    total = jax.lax.fori_loop(0, passes, add_pass, jnp.zeros(rows * classes, p.dtype)).reshape(rows, classes).sum(1)
    return total - jnp.einsum("m,mt,tn->n", chance, reweighting, entropy_of(log_p), precision="highest")
