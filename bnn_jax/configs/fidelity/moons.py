"""Fidelity to HMC on two moons, with a hidden layer of 25.

python experiments/fidelity.py --config=configs/fidelity/moons.py --workdir=runs/fidelity
"""

from ml_collections import ConfigDict

from bnn_jax.configs.fidelity import _shared


def get_config() -> ConfigDict:
    config = _shared.study("bald")
    config.data.update(name="moons", pool_size=500, test_size=500)
    config.network.hidden = (25,)
    config.methods.mc_dropout.input_rate = 0.0  # one of two coordinates is too much to lose
    config.al.update(initial=10, batch=7, budget=21, balanced=True)
    config.train.update(epochs=1_200, batch_size=32)
    return config
