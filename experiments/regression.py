"""usage: python experiments/regression.py [--config=FILE] [--config.KEY=VALUE ...] [--workdir=DIR] [flags]

Fits each method to one of the poster's toy regressions, and draws its two uncertainties beside the exact GP's.

examples:
  python experiments/regression.py --config=configs/poster/homoscedastic.py
  python experiments/regression.py --config=configs/poster/heteroscedastic.py --methods=vmg,ensemble
"""

import sys
from pathlib import Path

from absl import flags

from bnn_jax import cli
from bnn_jax.cli import terminal
from bnn_jax.cli.arguments import Arguments, define_config_flags
from bnn_jax.runs import compile_cache
from bnn_jax.studies import outputs, regression, toy_runs


def define_flags(values: flags.FlagValues) -> None:
    define_config_flags(values, "Where to write; runs/regression by default.", "configs/poster/homoscedastic.py")
    flags.DEFINE_string("methods", None, "Names with commas between. By default, the config's.", flag_values=values)


def main(arguments: Arguments) -> None:
    config, name = arguments.config(), Path(arguments.flags.config).stem
    data = toy_runs.load_data(config)
    regression.check(data)
    compile_cache.enable()
    runs = toy_runs.plan(config, data, arguments.flags.methods or arguments.overrides.get("method"))
    folder = outputs.make_folder(arguments.workdir or Path("runs", "regression"))
    fits = []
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
