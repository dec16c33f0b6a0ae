"""The 2×400 part of the thesis's table 2: MAP and five methods, untuned, for 100 epochs on 50,000 MNIST labels.

bnn-jax sweep --config=configs/results/table_2.py --workdir=runs/results/table_2
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.passive("mnist", epochs=100)
    config.sweep = {"methods": ("map", *_protocols.METHODS)}
    return config
