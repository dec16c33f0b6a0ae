"""Figure 9: the two moons, querying one point at a time.

    python experiments/moons.py --config=configs/thesis/figure_9.py

It needs no download and takes about a minute.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.moons(batch=1)
    config.sweep = {"methods": (*_protocols.VARIATIONAL, "sgld")}
    return config
