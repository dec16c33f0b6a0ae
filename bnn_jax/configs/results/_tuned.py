"""The settings of the stored studies, where they are not the papers'. docs/thesis-tables.md has their trials."""

from typing import Any

from ml_collections import ConfigDict

from bnn_jax.configs import _papers

FASHION = {
    "map": {"learning_rate": 0.000333},
    "mc_dropout": {"rate": 0.5},
    "bbb_local": {"learning_rate": 0.000333},
    "vmg": {"learning_rate": 0.000333},
    "psgld": {"learning_rate": 0.000167},
}

# Each method has a prior of its own here, so these go in a config's `tuned` section.
MNIST: dict[str, dict[str, float]] = {
    "bbb_local": {},  # no trial beat the papers' settings
    "mc_dropout": {
        "methods.mc_dropout.learning_rate": 0.00173,
        "methods.mc_dropout.rate": 0.11,
        "methods.mc_dropout.input_rate": 0.0632,
    },
    "vmg": {
        "prior.scale": 1.33,
        "methods.vmg.learning_rate": 0.00121,
        "methods.vmg.kl_weight": 0.0133,
        "methods.vmg.penalty": 0.274,
    },
    "sgld": {"prior.scale": 0.75, "methods.sgld.learning_rate": 0.0787, "methods.sgld.temperature": 0.000562},
    "psgld": {"prior.scale": 0.75, "methods.psgld.learning_rate": 0.000787, "methods.psgld.temperature": 0.000562},
    "map": {"prior.scale": 0.75, "methods.map.learning_rate": 0.00247},
}

DIGITS = {
    "mc_dropout": {"learning_rate": 0.003},
    "psgld": {"learning_rate": 0.005},
    "sghmc": {"learning_rate": 0.03},
    "laplace": {"learning_rate": 0.003},
    "swag": {"learning_rate": 0.001},
}
DIGITS_FAN_IN = {"methods.bbb_local.learning_rate": 0.000333}

# VMG as the thesis describes it, with nothing from its author's code. FASHION has the rate that suits it best.
VMG_WITHOUT_AVERAGING = {
    "method": "vmg",
    "methods.vmg.learning_rate": FASHION["vmg"]["learning_rate"],
    "methods.vmg.optimizer.schedule": "cosine",
    "methods.vmg.optimizer.averaging": 0.0,
    "methods.vmg.pseudo_noise": 0.0,
}


def apply(config: ConfigDict, winners: dict[str, dict[str, float]]) -> None:
    """Sets the winners, but for VMG and Laplace: those trials were made without averaging and without tempering.

    Args:
      config: It is changed in place.
      winners: `FASHION` or `DIGITS`.
    """
    for method, settings in winners.items():
        if method not in ("vmg", "laplace") or _papers.is_first_edition():
            config.methods[method].update(settings)


def section(winners: dict[str, dict[str, float]]) -> list[dict[str, Any]]:
    """A config's `tuned` section. The winners for VMG are for its author's recipe, so without averaging it gets none.

    Args:
      winners: `MNIST`.
    """
    entries = [{"when": {"method": method}, "set": settings} for method, settings in winners.items()]
    return [*entries, {"when": {"method": "vmg", "methods.vmg.optimizer.averaging": 0.0}, "set": {}}]
