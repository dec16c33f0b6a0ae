"""The built-in networks: plain Flax modules that know nothing of priors or draws."""

import flax.linen as nn
import jax

# Below this side, three unpadded convolutions and pools would leave no pixel.
_SMALLEST_UNPADDED_SIDE = 24


def _dense_stack(x: jax.Array, hidden: tuple[int, ...], num_outputs: int) -> jax.Array:
    x = x.reshape(len(x), -1)
    for index, width in enumerate(hidden):
        x = nn.relu(nn.Dense(width, name=f"dense_{index}")(x))
    return nn.Dense(num_outputs, name="output")(x)


def _max_pool(x: jax.Array) -> jax.Array:
    """2×2 pooling of [N, H, W, C] by a reshape, whose gradient is far quicker than `nn.max_pool`'s."""
    rows, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    return x.reshape(rows, height // 2, 2, width // 2, 2, channels).max((2, 4))


class MLP(nn.Module):
    """ReLU layers `dense_0`, `dense_1`, ... and then `output`, on flattened inputs."""

    num_outputs: int
    hidden: tuple[int, ...] = (400, 400)

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _dense_stack(x, self.hidden, self.num_outputs)


class CNN(nn.Module):
    """The thesis's network for images [N, H, W, C]: three convolutions with batch norm, then an MLP."""

    num_outputs: int
    hidden: tuple[int, ...] = (512, 256)

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        padding = "VALID" if min(x.shape[1:3]) >= _SMALLEST_UNPADDED_SIDE else "SAME"
        for index, (filters, side) in enumerate([(8, 5), (16, 3), (32, 3)]):
            x = nn.Conv(filters, (side, side), padding=padding, name=f"conv_{index}")(x)
            x = nn.BatchNorm(use_running_average=not train, momentum=0.9, name=f"norm_{index}")(x)
            x = nn.relu(_max_pool(x))
        return _dense_stack(x, self.hidden, self.num_outputs)
