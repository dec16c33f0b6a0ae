"""Finding the data set that `data.name` means."""

import os
from collections.abc import Callable

from bnn_jax.data import benchmarks, tfds, toys
from bnn_jax.data.dataset import Dataset, DataSettings
from bnn_jax.errors import UserError, unknown

NAMED: dict[str, Callable[[DataSettings], Dataset]] = {
    "fashion_mnist": benchmarks.fashion_mnist,
    "mnist": benchmarks.mnist,
    "svhn": benchmarks.svhn,
    "digits": toys.digits,
    "moons": toys.moons,
    **dict.fromkeys(toys.GP_NOISE, toys.gp_regression),
}


def load(settings: DataSettings) -> Dataset:
    """A known name wins over a file or folder of that name, which `./NAME` selects."""
    name = settings.name
    if name in NAMED:
        return NAMED[name](settings)
    if name.startswith(tfds.PREFIX):
        return tfds.load(settings)
    if os.path.lexists(name) or any(mark in name for mark in "/\\.~"):
        from bnn_jax.data import own

        return own.load(settings)
    raise UserError(f"{unknown('data set', name, NAMED)} Or give tfds:NAME, or the path of your own data.")
