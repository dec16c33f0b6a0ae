"""The thesis's Fashion-MNIST protocol with MC dropout on the CNN's last layer, acquiring by BALD.

    bnn-jax al --config=configs/fmnist_neural_linear.py

With --config.network.name=hybrid, the layer before it is random too.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.active("fashion_mnist", "neural_linear")
