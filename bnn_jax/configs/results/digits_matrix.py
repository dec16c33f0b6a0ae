"""The thesis's five methods and the baseline on digits, each also trained on the rows that the others chose.

bnn-jax sweep --config=configs/results/digits_matrix.py --workdir=runs/results/digits
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols
from bnn_jax.configs.results import digits


def get_config() -> ConfigDict:
    config = digits.get_config()
    config.sweep = {"methods": _protocols.METHODS, "seeds": config.sweep.seeds, "replay": True}
    return config
