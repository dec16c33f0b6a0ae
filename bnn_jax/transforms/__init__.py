"""Samplers as optax gradient transformations.

Each takes the gradient of the *mean* loss, that is mean NLL − log prior / N, and needs no other
transformation after it.
"""

from bnn_jax.transforms.langevin import psgld, sgld

__all__ = ["psgld", "sgld"]
