"""The same as `bnn-jax report`."""

import sys

from bnn_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
