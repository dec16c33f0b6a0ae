"""Figure 10: the two moons, querying five points at a time.

    python experiments/moons.py --config=configs/thesis/figure_10.py

It needs no download and takes about a minute.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.moons(batch=5)
    config.sweep = {"methods": (*_protocols.VARIATIONAL, "sgld")}
    return config
