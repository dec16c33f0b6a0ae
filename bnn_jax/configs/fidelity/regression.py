"""Fidelity to HMC on the toy regression, with a hidden layer of 25 and the true noise level.

python experiments/fidelity.py --config=configs/fidelity/regression.py --workdir=runs/fidelity
"""

from ml_collections import ConfigDict

from bnn_jax.configs.fidelity import _shared


def get_config() -> ConfigDict:
    config = _shared.study("epistemic_variance")
    config.data.update(name="gp_homoscedastic", standardize=False)
    config.likelihood.noise = 0.3
    config.prior.scale = 2.0
    config.network.hidden = (25,)
    config.methods.mc_dropout.input_rate = 0.0  # there is only one input
    # This likelihood curves far more sharply than a softmax, so methods without Adam need shorter steps.
    config.methods.sgld.learning_rate = config.methods.sghmc.learning_rate = 0.002
    config.methods.ivon.learning_rate = 0.01
    config.al.update(initial=6, batch=4, budget=12)
    config.train.update(epochs=1_200, batch_size=32)
    return config
