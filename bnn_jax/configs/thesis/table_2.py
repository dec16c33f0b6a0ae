"""Table 2: every method and network, fitted once to all of MNIST.

bnn-jax sweep --config=configs/thesis/table_2.py --workdir=runs/table_2
"""

from typing import Any

from ml_collections import ConfigDict

from bnn_jax.configs import _protocols


def get_config() -> ConfigDict:
    config = _protocols.passive("mnist", epochs=100)
    on_mlp: list[dict[str, Any]] = [
        *({"method": method} for method in ("map", *_protocols.VARIATIONAL)),
        *({"method": "bbb", "prior.name": prior, "train.epochs": 200} for prior in ("gaussian", "mixture")),
        *({"method": method, "train.epochs": 400} for method in ("sgld", "psgld")),
    ]
    arms = [arm | {"network.hidden": (width, width)} for width in (400, 800) for arm in on_mlp]
    arms += [{"method": method} | _protocols.NEURAL_LINEAR for method in ("map", "low_rank", *_protocols.VARIATIONAL)]
    config.sweep = {"arms": arms, "seeds": _protocols.SEEDS}
    return config
