"""The poster's heteroscedastic regression: the network predicts the noise as well.

    python experiments/regression.py --config=configs/poster/heteroscedastic.py

It needs no download and takes a minute or two.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.regression("gp_heteroscedastic", noise="input")
    config.sweep = {"methods": _protocols.POSTER_METHODS}
    return config
