"""Splitting predictive variance into noise and disagreement between draws."""

import chex
import jax
import jax.numpy as jnp

from bnn_jax.acquisition.information import unless_unanimous
from bnn_jax.metrics import log_probabilities


@jax.jit
def variance_split(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The aleatoric and epistemic variance, each [N], of the one-hot label (Kwon et al., 2018).

    They are mean p(1 − p) and var p over the draws of `logits` [T, N, C], averaged over classes.
    """
    p = jnp.exp(log_probabilities(logits))
    return (p * (1 - p)).mean((0, 2)), unless_unanimous(logits, p.var(0).mean(-1))


@jax.jit
def epistemic_variance(outputs: jax.Array) -> jax.Array:
    """The variance [N] of the draws' means. Regression `outputs` [T, N, 2] hold mean and log deviation."""
    chex.assert_shape(outputs, (None, None, 2))
    return unless_unanimous(outputs, outputs[..., 0].var(0))


@jax.jit
def regression_split(outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean noise variance and the variance of the means, each [N], of `outputs` [T, N, 2]."""
    return jnp.exp(2 * outputs[..., 1]).mean(0), epistemic_variance(outputs)
