"""BatchBALD: the batch whose labels, taken together, say most about the weights (Kirsch et al., 2019).

A row's gain is its BALD score given the labels already in the batch. Each combination of those labels
reweights the draws, so the gain is a mean of BALD scores over combinations: one matrix product, with no
joint probability small enough to underflow.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from bnn_jax.acquisition.information import bald, entropy_of
from bnn_jax.acquisition.selectors import greedily
from bnn_jax.acquisition.slices import in_slices
from bnn_jax.metrics import log_probabilities

_COMBINATIONS_PER_PASS = 250


class _Combinations(NamedTuple):
    """log p(combination | draw) [M, T], for every combination of the batch's labels and for a sample of them."""

    listed: jax.Array
    sampled: jax.Array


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
    noise = entropy_of(log_p)
    per_pass = min(_COMBINATIONS_PER_PASS, combinations)
    index = jnp.arange(math.ceil(combinations / per_pass) * per_pass)
    listable = sum(classes**size <= combinations for size in range(1, min(k, 31)))

    def gains(state: _Combinations, turn: jax.Array, key: jax.Array) -> jax.Array:
        is_exact = turn <= listable
        count = jnp.where(is_exact, classes ** jnp.minimum(turn, listable), combinations)
        log_weights = jnp.where(is_exact, state.listed, state.sampled)
        evidence = jax.nn.logsumexp(log_weights, axis=1, keepdims=True)
        reweighting = jnp.where(jnp.isneginf(evidence), 0, jnp.exp(log_weights - evidence))
        chance = jnp.where(index < count, jnp.where(is_exact, jnp.exp(evidence[:, 0]) / draws, 1 / count), 0)
        passes = -(-count // per_pass)
        total = in_slices(functools.partial(_mean_entropy, reweighting, chance, per_pass, passes), log_p, per_pass)
        gain = total - jnp.einsum("m,mt,tn->n", chance, reweighting, noise, precision="highest")
        # No row gains more than it does alone, and that bound keeps rounding from passing for information.
        return jnp.where(turn == 0, alone, jnp.clip(gain, 0, alone))

    def absorb(state: _Combinations, turn: jax.Array, key: jax.Array, row: jax.Array) -> _Combinations:
        own = jnp.where(jnp.isnan(alone[row]), -math.log(classes), log_p[:, row])
        listed = index // classes ** jnp.minimum(turn, listable) % classes
        # Each sample stays with one draw for all its labels, and the draws share the samples evenly.
        sampled = jax.random.categorical(key, own[index * draws // combinations % draws])
        return _Combinations(state.listed + own.T[listed], state.sampled + own.T[sampled])

    empty = jnp.zeros((len(index), draws), log_p.dtype)
    return greedily(key, rows, k, available, _Combinations(empty, empty), gains, absorb)


def _mean_entropy(
    reweighting: jax.Array, chance: jax.Array, per_pass: int, passes: jax.Array, log_p: jax.Array
) -> jax.Array:
    """Σₘ chance[m]·H(label | combination m), as [N], for `reweighting` [M, T] and `log_p` [T, N, C]."""
    draws, rows, classes = log_p.shape
    p = jnp.exp(log_p).reshape(draws, -1)

    def add_pass(number: jax.Array, total: jax.Array) -> jax.Array:
        weights, share = (jax.lax.dynamic_slice_in_dim(a, number * per_pass, per_pass) for a in (reweighting, chance))
        given = jnp.matmul(weights, p, precision="highest")
        return total - jnp.matmul(share, given * jnp.log(jnp.maximum(given, 1e-30)), precision="highest")

    return jax.lax.fori_loop(0, passes, add_pass, jnp.zeros(rows * classes, p.dtype)).reshape(rows, classes).sum(1)
