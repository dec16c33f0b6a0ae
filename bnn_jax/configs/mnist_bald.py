"""The thesis's MNIST protocol: MC dropout on a 2×400 MLP, acquiring by BALD.

    bnn-jax al --config=configs/mnist_bald.py

It goes from 200 labels to 700.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.active("mnist")
