"""Figure 2: a first look at three methods on MNIST, in large batches.

bnn-jax sweep --config=configs/thesis/figure_2.py --workdir=runs/figure_2
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.active("mnist")
    config.al.update(initial=500, batch=500, budget=5_000)
    config.train.epochs = 200
    return _protocols.swept(config, _protocols.VARIATIONAL)
