"""Simple scores of how unsure a prediction is."""

import jax
import jax.numpy as jnp

from bnn_jax.acquisition.information import unless_unanimous
from bnn_jax.metrics import log_predictive, log_probabilities


@jax.jit
def margin(logits: jax.Array) -> jax.Array:
    """One minus the gap [N] between the two largest mean probabilities of `logits` [T, N, C]."""
    p = jnp.sort(jnp.exp(log_predictive(logits)))
    return p[:, :-1].sum(-1) + p[:, -2]  # the other classes' sum is 1 − p₁, without the cancellation


@jax.jit
def variation_ratio(logits: jax.Array) -> jax.Array:
    """One minus the largest mean probability [N] of `logits` [T, N, C]."""
    return jnp.sort(jnp.exp(log_predictive(logits)))[:, :-1].sum(-1)


@jax.jit
def mean_std(logits: jax.Array) -> jax.Array:
    """The standard deviation of each probability over the draws of `logits` [T, N, C], averaged over classes."""
    return unless_unanimous(logits, jnp.exp(log_probabilities(logits)).std(0).mean(-1))
