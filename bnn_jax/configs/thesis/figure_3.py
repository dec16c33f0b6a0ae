"""Figures 3 and 11, and table 4: five methods on MNIST, from 200 labels.

bnn-jax sweep --config=configs/thesis/figure_3.py --workdir=runs/figure_3
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.swept(_protocols.active("mnist"), _protocols.METHODS)
