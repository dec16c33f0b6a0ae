"""Figures 5 and 12, and table 7: five methods on Fashion-MNIST, with two hidden layers.

bnn-jax sweep --config=configs/thesis/figure_5.py --workdir=runs/figure_5
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.swept(_protocols.active("fashion_mnist"), _protocols.METHODS)
