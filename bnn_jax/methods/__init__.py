"""Inference methods: how state moves, and how it becomes draws."""

from bnn_jax.methods.ensemble import Ensemble
from bnn_jax.methods.interface import Batch, Method, Problem, Procedure
from bnn_jax.methods.point import MAP
from bnn_jax.methods.sgmcmc import SGMCMC
from bnn_jax.methods.variational import Variational

__all__ = ["MAP", "SGMCMC", "Batch", "Ensemble", "Method", "Problem", "Procedure", "Variational"]
