"""The built-in networks: plain Flax modules that know nothing of priors or draws."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bnn_jax.convolution import WindowConv, window_max

# Below this side, three unpadded convolutions and pools would leave no pixel.
_SMALLEST_UNPADDED_SIDE = 24


def _dense_stack(x: jax.Array, hidden: tuple[int, ...], num_outputs: int) -> jax.Array:
    x = x.reshape(len(x), -1)
    for index, width in enumerate(hidden):
        x = nn.relu(nn.Dense(width, name=f"dense_{index}")(x))
    return nn.Dense(num_outputs, name="output")(x)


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
        is_small = min(x.shape[1:3]) < _SMALLEST_UNPADDED_SIDE
        x = x.transpose(3, 1, 2, 0)
        for index, (filters, side) in enumerate([(8, 5), (16, 3), (32, 3)]):
            margin = side // 2 if is_small else 0
            x = jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
            convolution = WindowConv(filters, side, name=f"conv_{index}")
            norm = nn.BatchNorm(use_running_average=not train, axis=1, momentum=0.9, name=f"norm_{index}")
            x = nn.relu(window_max(norm(convolution(x)))).reshape(convolution.pooled_shape(x))
        return _dense_stack(x.transpose(3, 1, 2, 0), self.hidden, self.num_outputs)
