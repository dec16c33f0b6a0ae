"""Figures 7, 8, 14 and 16, and tables 10 and 12: neural linear and hybrid models on SVHN.

bnn-jax sweep --config=configs/thesis/figure_7_svhn.py --workdir=runs/figure_7_svhn
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.both_cnns("svhn")
