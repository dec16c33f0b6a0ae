"""Appendix C: how mean field and VMG split their uncertainty as labels arrive, on two data sets.

    bnn-jax sweep --config=configs/thesis/appendix_c.py --workdir=runs/appendix_c
    python experiments/uncertainty_split.py runs/appendix_c

These runs are among those of figures 3 and 5, whose folders the script can read instead.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.active("mnist")
    arms = [
        {"method": method, "data.name": data, "al": _protocols.SCHEDULES[data]}
        for data in ("mnist", "fashion_mnist")
        for method in ("bbb_local", "vmg")
    ]
    config.sweep = {"arms": arms, "baseline": False, "seeds": _protocols.SEEDS}
    return config
