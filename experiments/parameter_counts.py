"""usage: python experiments/parameter_counts.py [--workdir=DIR]

Prints the thesis's table 3: how many parameters each method learns on each network. It needs no data.
"""

import sys
from pathlib import Path

from absl import flags

from bnn_jax import cli, files
from bnn_jax.cli import terminal
from bnn_jax.cli.arguments import Arguments
from bnn_jax.studies import outputs, parameter_counts


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "Where to write the table; runs/table_3 by default.", flag_values=values)


def main(arguments: Arguments) -> None:
    folder = files.make_folder(arguments.workdir or Path("runs", "table_3"))
    outputs.save_table(table := parameter_counts.table(), folder)
    terminal.say(f"{table.plain()}\n\n{table.caption}\nWrote {folder / table.name}.md, .tex and .csv")


if __name__ == "__main__":
    sys.exit(cli.run_command(sys.modules[__name__], sys.argv[1:]))
