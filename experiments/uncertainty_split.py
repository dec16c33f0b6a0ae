"""usage: python experiments/uncertainty_split.py [DIR ...] [--arms=TEXT,TEXT] [--workdir=DIR]

Draws the thesis's appendix C from the runs under each DIR (runs/appendix_c by default): aleatoric and epistemic
variance against the number of labels.

examples:
  python experiments/uncertainty_split.py runs/appendix_c
  python experiments/uncertainty_split.py runs/figure_3 runs/figure_5 --arms='bbb_local + bald,vmg + bald'
"""

import sys
from pathlib import Path

from absl import flags

from bnn_jax import cli, files
from bnn_jax.cli import terminal
from bnn_jax.cli.arguments import Arguments
from bnn_jax.studies import outputs, stored_runs, uncertainty_split

TAKES_PATHS = True


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "Where to write; figures/ in the first DIR by default.", flag_values=values)
    flags.DEFINE_list("arms", [], "Draw only the arms whose names contain one of these.", flag_values=values)


def main(arguments: Arguments) -> None:
    paths = [Path(path).expanduser() for path in arguments.positional or ["runs/appendix_c"]]
    chosen = uncertainty_split.choose(stored_runs.groups_in(paths, uncertainty_split.CONFIG), arguments.flags.arms)
    folder = files.make_folder(arguments.workdir or paths[0] / "figures")
    outputs.save_table(table := uncertainty_split.table(chosen), folder)
    terminal.say(f"{table.plain()}\n")
    terminal.say(f"Wrote {outputs.save_figure(uncertainty_split.draw(chosen), folder, table.name)}")


if __name__ == "__main__":
    sys.exit(cli.run_command(sys.modules[__name__], sys.argv[1:]))
