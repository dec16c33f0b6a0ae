"""Passive learning: MC dropout on a 2×400 MLP, fitted once to 50,000 MNIST labels.

    bnn-jax al --config=configs/mnist_passive.py

The other 10,000 are for validation.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.passive("mnist", epochs=100)
