"""The thesis's table 4 at its full protocol: five methods with BALD on MNIST, tuned by `tuning_mnist.py`.

bnn-jax sweep --config=configs/results/table_4.py --workdir=runs/results/table_4
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _papers, _protocols
from bnn_jax.configs.results import _tuned


def get_config() -> ConfigDict:
    config = _protocols.active("mnist")
    if _papers.is_first_edition():
        _tuned.apply(config, _tuned.FASHION)
    else:
        config.tuned = _tuned.section(_tuned.MNIST)
    config.sweep = {"methods": _protocols.METHODS, "arms": [_tuned.VMG_WITHOUT_AVERAGING], "seeds": "0-2"}
    return config
