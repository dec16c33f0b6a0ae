"""Figures 6 and 13, and table 8: five methods on Fashion-MNIST, with three hidden layers.

bnn-jax sweep --config=configs/thesis/figure_6.py --workdir=runs/figure_6
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.active("fashion_mnist")
    config.network.hidden = (400, 400, 400)
    return _protocols.swept(config, _protocols.METHODS)
