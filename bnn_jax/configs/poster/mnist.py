"""The poster's MNIST table and figures: nine methods on a 2×1200 MLP.

    bnn-jax sweep --config=configs/poster/mnist.py --workdir=runs/poster
    python experiments/posterior_figures.py runs/poster

The saved posteriors take about 7 GB.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    return _protocols.poster_mnist(*_protocols.POSTER_ARMS)
