"""Running the scripts in experiments/ in this process, and reading what they write."""

import csv
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest

_FOLDER = Path(__file__).parents[2] / "experiments"


def run_script(name, *flags):
    """The script's exit status."""
    with mock.patch.object(sys, "argv", [name, *map(str, flags)]), pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(_FOLDER / f"{name}.py"), run_name="__main__")
    return stopped.value.code


def read_table(path, key):
    """A CSV file's rows, by their entry in the column `key`."""
    with path.open(encoding="utf-8") as file:
        return {row[key]: row for row in csv.DictReader(file)}
