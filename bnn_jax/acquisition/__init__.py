"""Acquisition scores and selectors, as jitted array kernels that need nothing but JAX.

`logits` are [T draws, N rows, C classes]. Log-probabilities are logits, and −inf is allowed. Scores are
[N], in nats where they have a unit, and higher means more informative. A kernel cannot raise: a NaN spoils
its own row's score and no other, and selectors rank that row last. `as_logits` is what checks an array.
"""

from bnn_jax.acquisition.conversion import as_logits
from bnn_jax.acquisition.information import bald, entropy, entropy_split
from bnn_jax.acquisition.selectors import top_k
from bnn_jax.acquisition.variance import epistemic_variance, regression_split, variance_split

__all__ = [
    "as_logits",
    "bald",
    "entropy",
    "entropy_split",
    "epistemic_variance",
    "regression_split",
    "top_k",
    "variance_split",
]
