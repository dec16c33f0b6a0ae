"""MC dropout's rows of the thesis's tables 9 and 11, untuned, with 100 epochs a round in place of 400.

bnn-jax sweep --config=configs/results/tables_9_11.py --workdir=runs/results/tables_9_11
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.active("fashion_mnist", "neural_linear")
    config.train.epochs = 100
    config.sweep = {"methods": ("mc_dropout",), "arms": [{"network.name": "hybrid"}]}
    return config
