"""The thesis's table 4 at its full protocol: five methods with BALD on MNIST, tuned by `tuning_mnist.py`.

bnn-jax sweep --config=configs/results/table_4.py --workdir=runs/results/table_4
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols
from bnn_jax.configs.results import _tuned


def get_config() -> ConfigDict:
    config = _tuned.on_images("mnist")
    config.sweep = {"methods": _protocols.METHODS, "arms": [_tuned.VMG_WITHOUT_AVERAGING], "seeds": "0-2"}
    return config
