"""The thesis's SVHN protocol: MC dropout on the CNN's last layer, acquiring by BALD.

    bnn-jax al --config=configs/svhn_bald.py

It goes from 1,000 labels to 3,500.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.active("svhn", "neural_linear")
