"""Figures 7, 8, 14 and 15, and tables 9 and 11: neural linear and hybrid models on Fashion-MNIST.

bnn-jax sweep --config=configs/thesis/figure_7_fashion.py --workdir=runs/figure_7_fashion
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.both_cnns("fashion_mnist")
