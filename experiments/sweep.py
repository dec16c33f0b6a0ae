"""The same as `bnn-jax sweep`."""

import sys

from bnn_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
