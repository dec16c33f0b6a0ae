"""Fidelity to HMC on 8×8 digits, with a hidden layer of 16.

python experiments/fidelity.py --config=configs/fidelity/digits.py --workdir=runs/fidelity
"""

from ml_collections import ConfigDict

from bnn_jax.configs.fidelity import _shared


def get_config() -> ConfigDict:
    config = _shared.study("bald")
    config.data.update(name="digits", pool_size=500, test_size=500)
    config.network.hidden = (16,)
    config.al.update(initial=30, batch=20, budget=60)
    config.train.update(epochs=400, batch_size=32)
    return config
