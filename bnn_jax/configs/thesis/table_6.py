"""Table 6: neural linear models, and MAP to compare them with, fitted once to Fashion-MNIST and to SVHN.

    bnn-jax sweep --config=configs/thesis/table_6.py --workdir=runs/table_6

Add --vary=data.name=fashion_mnist to do without SVHN.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.passive("fashion_mnist", epochs=200, network="neural_linear")
    both = {"data": {"name": ("fashion_mnist", "svhn")}}
    config.sweep = {"methods": ("map", *_protocols.VARIATIONAL), "vary": both, "seeds": _protocols.SEEDS}
    return config
