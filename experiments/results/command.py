"""usage: python -m experiments.results [RUNS --machine=TEXT]

Rewrites the tables and pictures of the pages of results, from the files in docs/results/ and the benchmark's own.

With RUNS, it first adds to those files the finished runs of each sweep RUNS/STUDY, so a study can be made in
parts and on several machines. Runs that a file already holds are kept: delete the file to replace them.

example:
  python -m experiments.results runs/results --machine="Xeon at 2.0 GHz"
"""

import re
import shutil
from pathlib import Path

from absl import flags

from bnn_jax import files
from bnn_jax.cli import terminal
from bnn_jax.cli.arguments import Arguments
from bnn_jax.errors import UserError
from bnn_jax.report import load_sweep, style
from experiments import uci
from experiments.results import archive, pictures, tables
from experiments.results.evidence import Evidence

TAKES_PATHS = True
DOCS = Path(__file__).parents[2] / "docs"
PAGES = (
    "results.md",
    "leaderboard.md",
    "thesis-tables.md",
    "studies.md",
    "tables/reruns.md",
    "labelling.md",
    "labels-saved.md",
    "uncertainty.md",
)
_TABLES = (uci.FILE, "optimisers.csv", "homoscedastic.csv", "heteroscedastic.csv")  # the scripts' own
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("machine", None, "The processor that made the runs, as the page shows it.", flag_values=values)
    flags.DEFINE_string("docs", str(DOCS), "The folder that holds the pages and results/.", flag_values=values)


def main(arguments: Arguments) -> None:
    docs = Path(arguments.flags.docs)
    for runs in map(Path, arguments.positional):
        if not runs.is_dir() or not arguments.flags.machine:
            raise UserError("To add runs, name the folder of their sweeps and say what they ran on with --machine.")
        collect(runs, docs / "results", arguments.flags.machine)
    evidence = Evidence(docs / "results")
    for page in (docs / name for name in PAGES):
        files.write_text(page, filled(page.read_text(encoding="utf-8"), evidence))
    with style.styled():
        for name, figure in pictures.draw(evidence):
            style.save(figure, evidence.folder / name, dpi=100)
    terminal.say(f"Wrote the pages of results in {docs}, and their pictures")


def collect(runs: Path, folder: Path, machine: str) -> None:
    for study in sorted(path for path in runs.iterdir() if path.is_dir()):
        # Of a tuning trial only the validation figure is kept, so that no test figure can be seen beside it.
        for part, fields in (("runs", archive.TEST), ("tuning", archive.VALIDATION)):
            groups = load_sweep(study / part).groups if (study / part).is_dir() else ()
            for group in (group for group in groups if any(run.finished for _, run in group.named_runs)):
                added = archive.add(folder / f"{study.name}.jsonl", group, machine, fields)
                terminal.say(f"{study.name}: {added:,} new runs")
        tables_of_study = {name: name for name in _TABLES} | {"figures/table.csv": f"{study.name}.csv"}
        for written, name in tables_of_study.items():
            if (study / written).exists():
                shutil.copyfile(study / written, folder / name)


def filled(page: str, evidence: Evidence) -> str:
    """The page, with what lies between each pair of markers made anew."""
    return _BLOCK.sub(lambda match: f"{match[1]}{tables.BLOCKS[match[2]](evidence)}\n{match[3]}", page)
