"""`python -m bnn_jax` is the `bnn-jax` command."""

import sys

from bnn_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
