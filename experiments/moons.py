"""usage: python experiments/moons.py [--config=FILE] [--config.KEY=VALUE ...] [--workdir=DIR] [flags]

Draws each method's probability surface on the two moons, and the points that it queries, round by round.

examples:
  python experiments/moons.py --config=configs/thesis/figure_9.py
  python experiments/moons.py --config=configs/thesis/figure_10.py --config.acquisition=batch_bald
"""

import sys
from pathlib import Path

from absl import flags

from bnn_jax import cli, files
from bnn_jax.cli import terminal, toy_study
from bnn_jax.cli.arguments import Arguments
from bnn_jax.studies import moons, outputs


def define_flags(values: flags.FlagValues) -> None:
    toy_study.define_flags(values, "runs/moons", "configs/thesis/figure_9.py")
    flags.DEFINE_boolean("every_round", False, "Draw every round, not the first four and the last.", flag_values=values)


def main(arguments: Arguments) -> None:
    data, runs, folder = toy_study.prepare(arguments, moons.check)
    name, rounds = Path(arguments.flags.config).stem, moons.shown_rounds(runs, arguments.flags.every_round)
    files.make_folder(folder)
    histories = []
    for run in runs:
        terminal.say(f"Running {run.name}")
        histories.append(moons.trace(run))
    outputs.save_table(table := moons.table(histories, name), folder)
    terminal.say(f"\n{table.plain()}\n")
    terminal.say(f"Wrote {outputs.save_figure(moons.draw(histories, rounds, data.classes), folder, name)}")


if __name__ == "__main__":
    sys.exit(cli.run_command(sys.modules[__name__], sys.argv[1:]))
