"""The papers' protocols, which the shipped configs share. docs/papers.md says which figure uses which."""

from ml_collections import ConfigDict

from bnn_jax.configs import defaults

MLP_METHODS = ("bbb_local", "mc_dropout", "vmg", "sgld", "psgld")
CNN_METHODS = ("bbb_local", "mc_dropout", "vmg")
ACQUISITIONS = ("bald", "entropy", "random")
SEEDS = "0-4"

# The first labels, the batch and the budget.
_SCHEDULES = {"mnist": (200, 50, 500), "fashion_mnist": (500, 250, 2_500), "svhn": (1_000, 250, 2_500)}


def active(data: str, network: str = "mlp") -> ConfigDict:
    """The thesis's active learning on an image set, with MC dropout and BALD."""
    config = defaults()
    config.update(method="mc_dropout", acquisition="bald")
    config.data.update(name=data, pool_size=50_000, test_size=10_000, image_size=32)
    config.network.update(name=network, hidden=(400, 400))
    initial, batch, budget = _SCHEDULES[data]
    config.al.update(initial=initial, batch=batch, budget=budget, draws=100)
    config.train.update(epochs=400, batch_size=256, augment=True)
    if network != "mlp":
        config.methods.vmg.pseudo_pairs = 50
    return config


def passive(data: str, epochs: int, network: str = "mlp") -> ConfigDict:
    """The thesis's single fit on 50,000 labels, with 10,000 more for validation."""
    config = active(data, network)
    config.data.validation_size = 10_000
    config.al.update(initial=0, budget=0)
    config.train.epochs = epochs
    return config
