"""Spawned workers cannot import a package's `__main__`, so the benchmark itself lives beside this."""

import sys

from experiments.speed.benchmark import main

main(sys.argv[1:])
