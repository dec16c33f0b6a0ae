"""Figure 4: neural linear models on MNIST.

bnn-jax sweep --config=configs/thesis/figure_4.py --workdir=runs/figure_4
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.active("mnist", "neural_linear")
    config.train.epochs = 200
    return _protocols.swept(config, _protocols.VARIATIONAL)
