"""Table 5: five methods, and MAP to compare them with, fitted once to all of Fashion-MNIST.

bnn-jax sweep --config=configs/thesis/table_5.py --workdir=runs/table_5
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.passive("fashion_mnist", epochs=400)
    config.sweep = {"methods": ("map", *_protocols.METHODS), "seeds": _protocols.SEEDS}
    return config
