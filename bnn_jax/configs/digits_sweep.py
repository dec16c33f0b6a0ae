"""A first comparison that needs no download: two methods, each choosing by BALD and at random, on 8×8 digits.

    bnn-jax sweep --config=configs/digits_sweep.py --workdir=runs/digits --workers=2

With the baseline that makes 50 runs. They take about a minute on two CPU cores, and end in a report.
"""

from ml_collections import ConfigDict

from bnn_jax.configs import digits_bald


def get_config() -> ConfigDict:
    config = digits_bald.get_config()
    config.al.update(initial=20, batch=20, budget=120, draws=50)
    config.sweep = {"methods": ("mc_dropout", "sgld"), "acquisitions": ("bald", "random"), "seeds": "0-9"}
    return config
