"""Gaussian noise in the shape of a parameter tree."""

from typing import TypeVar

import jax

Tree = TypeVar("Tree")


def normal_like(key: jax.Array, tree: Tree) -> Tree:
    """Standard normal noise, drawn afresh for each leaf."""
    leaves, structure = jax.tree.flatten(tree)
    keys = jax.random.split(key, len(leaves))
    noise = [jax.random.normal(key, leaf.shape, leaf.dtype) for key, leaf in zip(keys, leaves, strict=True)]
    return jax.tree.unflatten(structure, noise)
