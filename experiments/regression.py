"""usage: python experiments/regression.py [--config=FILE] [--config.KEY=VALUE ...] [--workdir=DIR] [flags]

Fits each method to one of the poster's toy regressions, and draws its two uncertainties beside the exact GP's.

examples:
  python experiments/regression.py --config=configs/poster/homoscedastic.py
  python experiments/regression.py --config=configs/poster/heteroscedastic.py --methods=vmg,ensemble
"""

import sys
from pathlib import Path

from absl import flags

from bnn_jax import cli, files
from bnn_jax.cli import terminal, toy_study
from bnn_jax.cli.arguments import Arguments
from bnn_jax.studies import outputs, regression


def define_flags(values: flags.FlagValues) -> None:
    toy_study.define_flags(values, "runs/regression", "configs/poster/homoscedastic.py")


def main(arguments: Arguments) -> None:
    data, runs, folder = toy_study.prepare(arguments, regression.check)
    name, fits = Path(arguments.flags.config).stem, []
    files.make_folder(folder)
    for run in runs:
        terminal.say(f"Fitting {run.name}")
        fits.append(regression.fit(run))
    test = runs[0].experiment.parts.test
    fits.insert(0, regression.exact(data.name, fits[0].seen, test))
    outputs.save_table(table := regression.table(fits, name), folder)
    terminal.say(f"\n{table.plain()}\n")
    terminal.say(f"Wrote {outputs.save_figure(regression.draw(fits, test), folder, name)}")


if __name__ == "__main__":
    sys.exit(cli.run_command(sys.modules[__name__], sys.argv[1:]))
