"""Finding the data set that `data.name` means."""

import numpy as np

from bnn_jax.data.dataset import Dataset, DataSettings
from bnn_jax.errors import unknown


def load(settings: DataSettings) -> Dataset:
    if settings.name not in NAMED:
        raise unknown("data set", settings.name, NAMED)
    return NAMED[settings.name](settings)


def _digits(settings: DataSettings) -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    x, y = digits.images[..., None].astype(np.uint8), digits.target.astype(np.int32)
    return Dataset("digits", x, y, tuple("0123456789"))


NAMED = {"digits": _digits}
