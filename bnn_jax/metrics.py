"""Measures of predictive quality, as jitted kernels.

`logits` are [T draws, N rows, C classes] and `labels` are [N]. The prediction is the mean of the draws'
probabilities. Logarithms are natural. A label outside 0..C−1, or a NaN logit, gives NaN.
"""

import functools

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

__all__ = [
    "accuracy",
    "area_between_curves",
    "auroc",
    "brier",
    "ece",
    "gaussian_nll",
    "joint_nll",
    "nll",
    "reliability",
    "rmse",
]


def log_mean_exp(values: jax.Array) -> jax.Array:
    """The logarithm of the mean of exp(values [T, ...]) over T."""
    return jax.nn.logsumexp(values, axis=0) - jnp.log(values.shape[0])


def log_probabilities(logits: jax.Array) -> jax.Array:
    """Each draw's log-probabilities [T, N, C], in at least single precision."""
    chex.assert_rank(logits, 3)
    return jax.nn.log_softmax(logits.astype(jnp.promote_types(logits.dtype, jnp.float32)))


def log_predictive(logits: jax.Array) -> jax.Array:
    """The logarithm [N, C] of the probabilities averaged over draws."""
    return log_mean_exp(log_probabilities(logits))


def at_labels(values: jax.Array, labels: jax.Array) -> jax.Array:
    """Each row's entry of `values` [..., N, C] at its label [N]; NaN where the label is no class."""
    chex.assert_shape(labels, values.shape[-2:-1])
    is_label = labels[:, None] == jnp.arange(values.shape[-1])[None, :]
    picked = jnp.where(jnp.broadcast_to(is_label, values.shape), values, 0).sum(-1)
    return jnp.where(jnp.broadcast_to(is_label.any(-1), picked.shape), picked, jnp.nan)


def _confidence_and_hit(logits: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    log_p = log_predictive(logits)
    hit = jnp.where(jnp.isnan(at_labels(log_p, labels)), jnp.nan, log_p.argmax(-1) == labels)
    return jnp.exp(log_p.max(-1)), hit


@jax.jit
def nll(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The mean negative log-probability of the labels."""
    return -at_labels(log_predictive(logits), labels).mean()


@jax.jit
def accuracy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The share of rows whose most probable class is the label."""
    return _confidence_and_hit(logits, labels)[1].mean()


@jax.jit
def brier(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The mean squared distance from the probabilities to the one-hot label, between 0 and 2."""
    p = jnp.exp(log_predictive(logits))
    return (jnp.square(p).sum(-1) - 2 * at_labels(p, labels) + 1).mean()


@functools.partial(jax.jit, static_argnames="bins")
def reliability(logits: jax.Array, labels: jax.Array, bins: int = 10) -> tuple[jax.Array, ...]:
    """Row count, mean confidence and accuracy, each [bins], in equal bins of top-class confidence.

    Bins are closed on the right. An empty bin holds zeros.
    """
    confidence, hit = _confidence_and_hit(logits, labels)
    # The slack keeps a confidence that is on an edge, but for rounding, in the lower bin.
    index = jnp.clip(jnp.ceil((confidence - 2e-7) * bins) - 1, 0, bins - 1)
    member = jnp.arange(bins)[:, None] == jnp.nan_to_num(index)[None, :]
    count = member.sum(1)
    means = (jnp.where(member, v[None, :], 0).sum(1) / jnp.maximum(count, 1) for v in (confidence, hit))
    return count, *means


@functools.partial(jax.jit, static_argnames="bins")
def ece(logits: jax.Array, labels: jax.Array, bins: int = 10) -> jax.Array:
    """Expected calibration error: the gap between confidence and accuracy, averaged over `reliability`."""
    count, confidence, hits = reliability(logits, labels, bins)
    return (count * jnp.abs(confidence - hits)).sum() / count.sum()


@jax.jit
def rmse(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Root mean squared error of the predictive mean. `outputs` [T, N, 2] hold mean and log deviation."""
    chex.assert_shape(outputs, (None, *targets.shape, 2))
    return jnp.sqrt(jnp.square(outputs[..., 0].mean(0) - targets).mean())


@jax.jit
def gaussian_nll(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The mean negative log-density of `targets` [N] under the mixture of the draws' Gaussians."""
    chex.assert_shape(outputs, (None, *targets.shape, 2))
    log_density = jax.scipy.stats.norm.logpdf(targets[None], outputs[..., 0], jnp.exp(outputs[..., 1]))
    return -log_mean_exp(log_density).mean()


@functools.partial(jax.jit, static_argnames="group")
def joint_nll(log_likelihoods: jax.Array, group: int = 10) -> jax.Array:
    """The negative log-probability, per row, of `group` consecutive rows' labels taken together.

    `log_likelihoods` [T, N] holds log p(label of row n | draw t). Unlike `nll`, this rewards draws whose
    errors are correlated as the truth's are. Rows after the last whole group are left out.
    """
    draws, rows = log_likelihoods.shape
    group = min(group, rows)
    grouped = log_likelihoods[:, : rows // group * group].reshape(draws, -1, group)
    return -log_mean_exp(grouped.sum(-1)).mean() / group


@jax.jit
def auroc(inside: jax.Array, outside: jax.Array) -> jax.Array:
    """The chance that a score in `outside` [M] exceeds one in `inside` [N], ties counting a half."""
    ordered = jnp.sort(inside)
    below = jnp.searchsorted(ordered, outside, "left") + jnp.searchsorted(ordered, outside, "right")
    spoilt = jnp.isnan(inside).any() | jnp.isnan(outside).any()
    return jnp.where(spoilt, jnp.nan, (below / (2 * inside.size)).mean())


@jax.jit
def area_between_curves(x: ArrayLike, curve: ArrayLike, baseline: ArrayLike) -> jax.Array:
    """The trapezoid integral of `curve − baseline` (each [R]) over `x` [R], divided by the range of `x`."""
    x, curve, baseline = jnp.asarray(x), jnp.asarray(curve), jnp.asarray(baseline)
    chex.assert_equal_shape([x, curve, baseline])
    return jnp.trapezoid(curve - baseline, x) / (x[-1] - x[0])
