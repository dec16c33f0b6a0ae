"""The thesis's table 7 at its full protocol: five methods with BALD on Fashion-MNIST, and dropout at random.

`tuning_fashion.py` gave the settings.

bnn-jax sweep --config=configs/results/table_7.py --workdir=runs/results/table_7
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols
from bnn_jax.configs.results import _tuned


def get_config() -> ConfigDict:
    config = _tuned.on_images("fashion_mnist")
    at_random = {"method": "mc_dropout", "acquisition": "random"}
    config.sweep = {"methods": _protocols.METHODS, "arms": [at_random, _tuned.VMG_WITHOUT_AVERAGING], "seeds": "0-4"}
    return config
