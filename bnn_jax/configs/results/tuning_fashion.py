"""Tuning the thesis's methods on Fashion-MNIST, for table 7. `_tuned.py` holds the winners.

    bnn-jax sweep --config=configs/results/tuning_fashion.py --tune --tune_labels=1000 \\
        --workdir=runs/results/tuning_fashion
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.tuning("fashion_mnist")
