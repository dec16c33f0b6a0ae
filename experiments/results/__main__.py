import sys

from bnn_jax import cli

sys.exit(cli.run_command("experiments.results.command", sys.argv[1:]))
