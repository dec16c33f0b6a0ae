"""The thesis's two moons: 15 labels of each class, and then ten more, one at a time, by BALD.

    bnn-jax al --config=configs/moons_bald.py

It needs no download and takes seconds. experiments/moons.py draws the probability surfaces.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.moons(batch=1)
