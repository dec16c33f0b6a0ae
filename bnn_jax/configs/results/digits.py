"""Every method but the HMC reference on 8×8 digits, choosing by BALD, by entropy and at random.

    bnn-jax sweep --config=configs/results/digits.py --workdir=runs/results/digits

Further arms give mean field the prior that VMG has, which is scaled by fan-in.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols, digits_sweep
from bnn_jax.runs.names import METHODS


def get_config() -> ConfigDict:
    config = digits_sweep.get_config()
    config.data.fixed_test = True
    fan_in = {"method": "bbb_local", "prior.fan_in": True}
    config.sweep = {
        "methods": tuple(name for name in METHODS if name != "hmc"),
        "acquisitions": _protocols.ACQUISITIONS,
        "arms": [fan_in | {"acquisition": name} for name in _protocols.ACQUISITIONS],
        "seeds": "0-19",
    }
    return config
