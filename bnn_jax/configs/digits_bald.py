"""A first run that needs no download: MC dropout and BALD on scikit-learn's 8×8 digits.

    bnn-jax al --config=configs/digits_bald.py

It takes well under a minute on two CPU cores, and ends above an accuracy of 0.9.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "mc_dropout"
    config.acquisition = "bald"
    config.data.update(name="digits", pool_size=1_100, test_size=500)  # which leaves 197 rows for validation
    config.network.hidden = (100, 100)
    config.al.update(initial=20, batch=10, budget=150, draws=100)
    config.train.update(epochs=300, batch_size=64)
    return config
