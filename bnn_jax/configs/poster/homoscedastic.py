"""The poster's homoscedastic regression: the noise is learnt as one number.

    python experiments/regression.py --config=configs/poster/homoscedastic.py

It needs no download and takes a minute or two.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.regression("gp_homoscedastic", noise="constant")
    config.sweep = {"methods": _protocols.POSTER_METHODS}
    return config
