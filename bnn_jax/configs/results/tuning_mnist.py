"""Tuning the thesis's methods on MNIST, for table 4. `_tuned.py` holds the winners.

bnn-jax sweep --config=configs/results/tuning_mnist.py --tune --workdir=runs/results/tuning_mnist
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.tuning("mnist")
