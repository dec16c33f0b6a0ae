"""The poster's MNIST figures at a size for a laptop: four methods, a 2×200 MLP and 8 epochs.

    bnn-jax sweep --config=configs/poster/mnist_small.py --workdir=runs/poster_small
    python experiments/posterior_figures.py runs/poster_small

It takes a few minutes on two CPU cores.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    chosen = ("map", "mc_dropout", "bbb_local", "sgld")
    config = _protocols.poster_mnist(*(arm for arm in _protocols.POSTER_ARMS if arm["method"] in chosen))
    config.network.hidden = (200, 200)
    config.train.epochs = 8
    return config
