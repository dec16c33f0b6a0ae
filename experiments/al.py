"""The same as `bnn-jax al`."""

import sys

from bnn_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["al", *sys.argv[1:]]))
