"""Active learning of the poster's noisy curve: mean field, acquiring where the draws' means disagree.

    bnn-jax al --config=configs/toy_regression.py

It needs no download and takes seconds. The test rows lie beyond both ends of the pool, and the validation rows
within it.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.regression("gp_homoscedastic", noise="constant")
    config.update(method="bbb_local", acquisition="epistemic_variance")
    config.data.update(pool_size=200, validation_size=50)
    config.al.update(initial=10, batch=5, budget=30)
    config.train.update(epochs=2_000, batch_size=40)
    return config
