"""Table 1: how Bayes by Backprop on all of MNIST depends on the variances that it starts from.

bnn-jax sweep --config=configs/thesis/table_1.py --workdir=runs/table_1
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.passive("mnist", epochs=200)
    starts = {"methods": {"bbb": {"rho_init": ("uniform", "normal")}}}
    config.sweep = {"methods": ("bbb",), "vary": starts, "seeds": _protocols.SEEDS}
    return config
