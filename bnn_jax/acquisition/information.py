"""Predictive entropy, and its split into noise and mutual information."""

import chex
import jax
import jax.numpy as jnp

from bnn_jax.acquisition.slices import in_slices
from bnn_jax.metrics import log_predictive, log_probabilities


def entropy_of(log_p: jax.Array) -> jax.Array:
    """The entropy [...] of log-probabilities [..., C], taking 0·log 0 as 0."""
    return -(jnp.exp(log_p) * jnp.where(jnp.isneginf(log_p), 0, log_p)).sum(-1)


@jax.jit
def entropy(logits: jax.Array) -> jax.Array:
    """H(mean p): the entropy [N] of the prediction averaged over the draws of `logits` [T, N, C]."""
    chex.assert_rank(logits, 3)
    return in_slices(lambda part: entropy_of(log_predictive(part)), logits)


def _mean_divergence(logits: jax.Array) -> jax.Array:
    # Rows go last, because the vector units cannot be filled along a handful of classes.
    logits = logits.astype(jnp.promote_types(logits.dtype, jnp.float32)).transpose(0, 2, 1)
    p = jax.nn.softmax(logits, axis=1)
    # Averaging offsets from the first draw makes the mean of identical draws exact.
    mean = p[:1] + (p - p[:1]).mean(0, keepdims=True)
    change = (p - mean) / jnp.where(mean > 0, mean, 1)
    # KL(p ‖ mean) = Σ mean·f(change), with f(u) = (1 + u)·log(1 + u) − u ≥ 0: no term cancels another.
    direct = (1 + change) * jnp.log(jnp.maximum(1 + change, 1e-30)) - change
    series = change**2 * (1 / 2 - change * (1 / 6 - change * (1 / 12 - change * (1 / 20 - change / 30))))
    return (mean[0] * jnp.where(jnp.abs(change) < 0.15, series, direct).mean(0)).sum(0)


@jax.jit
def bald(logits: jax.Array) -> jax.Array:
    """The mutual information [N] between a row's label and the weights (Houlsby et al., 2011).

    It is H(mean p) − mean H(p) over the draws of `logits` [T, N, C]. That difference cancels badly in
    float32, so it is computed as the mean of KL(pₜ ‖ mean p): never negative, and 0 for identical draws.

    >>> bald(jnp.log(jnp.array([[[1.0, 0.0]], [[0.0, 1.0]]])))  # log 2
    """
    chex.assert_rank(logits, 3)
    return in_slices(_mean_divergence, logits)


@jax.jit
def entropy_split(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The aleatoric (expected entropy) and epistemic (BALD) parts, each [N], of `entropy(logits)`."""
    return in_slices(lambda part: entropy_of(log_probabilities(part)).mean(0), logits), bald(logits)
