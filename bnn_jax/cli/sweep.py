"""usage: bnn-jax sweep --config=FILE [--methods=A,B] [--acquisitions=A,B] [--seeds=0-9] [--workdir=DIR] [flags]

Runs every method with every acquisition for every seed, adds the deterministic baseline (map with entropy), and
ends with a report. The same command resumes, and more seeds, methods or budget run only what is new. The exit
status is 1 if any run failed.

examples:
  bnn-jax sweep --config=configs/digits_sweep.py --workdir=runs/digits
  bnn-jax sweep --config=configs/fmnist_bald.py --methods=mc_dropout,vmg --acquisitions=bald,random --seeds=0-9
  bnn-jax sweep --config=configs/digits_sweep.py --vary=prior.scale=0.3,1 --vary='network.hidden=(50,),(100,100)'
"""

import contextlib
import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path

import jax
from absl import flags

from bnn_jax.cli import terminal
from bnn_jax.cli.arguments import Arguments, define_config_flags
from bnn_jax.errors import UserError
from bnn_jax.runs import curves, folder, identity, settings
from bnn_jax.runs.settings import Config
from bnn_jax.runs.sweep import arms, cluster, dispatch, grid, local, plan, tuning
from bnn_jax.runs.sweep.job import Job, Outcome
from bnn_jax.runs.sweep.survey import Survey

logger = logging.getLogger(__name__)

_SOME_FAILED = 1
_DEFAULT_TRIALS = 4


def define_flags(values: flags.FlagValues) -> None:
    define_config_flags(values, "The sweep's folder. By default, one under runs/ that depends on the config.")
    for name, text in {
        "methods": "Names or FILE.py:NAME, with commas between. By default, the config's.",
        "acquisitions": "Names or FILE.py:NAME, with commas between. By default, the config's.",
        "seeds": "Ranges and single seeds, as in 0-4,7. By default, the config's.",
        "scheduler": "The address of a Dask scheduler whose workers share the folder.",
        "shard": "i/n: run only the i-th of n parts, as one task of a job array.",
    }.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    flags.DEFINE_multi_string("vary", [], "", flag_values=values)
    # Set afterwards, or absl would append a second line.
    values["vary"].help = "KEY=V1,V2: cross the grid with these values of a config key. May be repeated."
    for name, text in {
        "replay": "Also train each method on the rows that each other one chose.",
        "baseline": "--nobaseline leaves the baseline out.",
        "report": "--noreport leaves the report out.",
        "dry_run": "Check and list the runs, and write nothing.",
        "tune": "Instead of the sweep, choose each method's settings on validation rows.",
    }.items():
        flags.DEFINE_boolean(name, None, text, flag_values=values)
    for name, text, most in (
        ("workers", "How many processes to run at once, each with its own cores or GPU.", None),
        ("trials", f"With --tune, the trials for each method; {_DEFAULT_TRIALS} by default.", tuning.MOST_TRIALS),
        ("tune_labels", "With --tune, how many labels to train on. By default, halfway through the budget.", None),
    ):
        flags.DEFINE_integer(name, None, text, 1, most, flag_values=values)


def main(arguments: Arguments) -> int:
    given = arguments.flags
    _check_flags(given)
    if given.workers or given.scheduler or given.dry_run:
        jax.config.update("jax_platforms", "cpu")  # this process only checks, and must leave the GPUs to the workers
    shard = None if given.shard is None else plan.Shard.parse(given.shard)
    config = arguments.config()
    from_flags = {name: given[name].value for name in (*grid.AXES.values(), "baseline", "replay")}
    chosen = grid.read(config.pop("sweep", {}), from_flags, given.vary)
    _check_overrides(arguments.overrides, chosen)
    workdir = arguments.workdir or _default_workdir(config)
    if (workdir / folder.HEADER).exists():
        raise UserError(f"{workdir} holds a single run. Choose another --workdir for the sweep.")
    survey = Survey(Path(os.path.abspath(workdir), "tuning" if given.tune else "runs"))
    all_arms = arms.expand(config, chosen, survey.task)
    seeds = chosen.seeds or [all_arms[0].config["seed"]]
    if given.tune:
        return _tune(given, all_arms, seeds, survey, shard)

    planned = plan.make(all_arms, seeds, survey, shard)
    failures = _carry_out(planned, given, survey.path)
    if given.report is not False and not (given.dry_run or shard) and len(failures) < len(planned.all_jobs):
        from bnn_jax.cli.report import report_on

        report_on(workdir)
    return _status(failures)


def _check_flags(given: flags.FlagValues) -> None:
    if given.workers and given.scheduler is not None:
        raise UserError("Give either --workers, for this machine, or --scheduler, for a cluster.")
    if (given.trials or given.tune_labels) and not given.tune:
        raise UserError("--trials and --tune_labels belong to tuning. Add --tune.")


def _check_overrides(overrides: dict[str, str], chosen: grid.Grid) -> None:
    """An override of a key that the sweep sets would be lost without a word."""
    instead = {key: f"--{axis}" for key, axis in grid.AXES.items() if getattr(chosen, axis)}
    for key, flag in (instead | {key: f"--vary={key}" for key in chosen.vary}).items():
        if key in overrides:
            raise UserError(f"The sweep sets {key}, so --config.{key} would do nothing. Use {flag}={overrides[key]}.")


def _default_workdir(config: Config) -> Path:
    shared = settings.resolve({name: config[name] for name in settings.GROUPS if name in config})
    return Path("runs", f"sweep-{identity.short_hash(identity.identity(shared, identity.code_hashes(shared)))}")


def _carry_out(planned: plan.Plan, given: flags.FlagValues, path: Path) -> dict[Job, Outcome]:
    """Runs the pending jobs, or only lists them, and returns those that failed."""
    jobs, pending = planned.all_jobs, planned.pending
    for label, reason in planned.skipped.items():
        terminal.say(f"Skipping {label}. {reason}")
    if not jobs and not given.shard:
        raise UserError("Nothing is left of the grid. Choose methods and acquisitions that suit each other.")
    terminal.say(f"{len(jobs):,} runs in {path}: {len(jobs) - len(pending):,} finished, {len(pending):,} to do.")
    if given.dry_run:
        to_do = set(pending)
        for job in jobs:
            terminal.say(f"  {'to do' if job in to_do else 'done':5}  {job.path.name}  {job.label}")
    if given.dry_run or not pending:
        return {}
    failures = {}
    with contextlib.closing(_workers(given)) as workers, terminal.progress_bar(len(pending), "sweep") as bar:
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot use {path} as a folder: {error.strerror}. Choose another --workdir.") from None
        for count, (job, outcome) in enumerate(dispatch.dispatch(pending, workers), 1):
            bar.update()
            terminal.say(f"[{count}/{len(pending)}] {_name(job)}: {_summary(outcome, bool(given.tune))}")
            for warning in outcome.warnings:
                logger.warning(warning)
            if outcome.error:
                failures[job] = outcome
    return failures


def _workers(given: flags.FlagValues) -> dispatch.Workers:
    if given.scheduler is not None:
        return cluster.DaskWorkers(given.scheduler)
    if given.workers:
        return local.LocalWorkers(local.divide(given.workers, local.usable_cores(), local.usable_gpus()))
    return dispatch.ThisProcess()


def _name(job: Job) -> str:
    return f"{job.label}, seed {job.config['seed']}"


def _summary(outcome: Outcome, hide_test: bool) -> str:
    if outcome.error:
        return f"failed. {outcome.error}"
    prefix, record = ("validation ", outcome.last["validation"]) if hide_test else ("", outcome.last)
    metrics = "  ".join(f"{name} {record[name]:.4f}" for name in curves.HEADLINES if name in record)
    return f"{prefix}{metrics}  {outcome.seconds:.1f} s"


def _status(failures: dict[Job, Outcome]) -> int:
    if failures:
        listing = "".join(f"\n  {_name(job)} ({job.path.name}): {outcome.error}" for job, outcome in failures.items())
        logger.warning("%d of the runs failed, and the same command tries them again:%s", len(failures), listing)
    return _SOME_FAILED if failures else 0


def _tune(
    given: flags.FlagValues, all_arms: list[arms.Arm], seeds: Sequence[int], survey: Survey, shard: plan.Shard | None
) -> int:
    learners = tuning.trials_of(all_arms, given.trials or _DEFAULT_TRIALS, given.tune_labels)
    planned = plan.make([trial.arm for trials in learners.values() for trial in trials], seeds, survey, shard)
    for job in {job.learner: job for job in planned.pending}.values():
        tuning.check_validation_rows(job.config, survey)
    # A step size that diverges has lost its trial, which is a result and not a fault.
    failures = {job: out for job, out in _carry_out(planned, given, survey.path).items() if not out.diverged}
    if given.dry_run or shard or failures:
        return _status(failures)
    survey, winners = Survey(survey.path), []
    for learner, trials in learners.items():
        if any(trial.arm.label not in planned.skipped for trial in trials):
            scores = [tuning.score(trial, seeds, survey) for trial in trials]
            winners.append(_show_trials(learner.label, trials, scores, len(seeds)))
    found = [winner for winner in winners if winner is not None]
    merged = {key: value for winner in found for key, value in winner.items()}
    if all(winner.items() <= merged.items() for winner in found):
        terminal.say(f"\nWinning overrides, for the sweep:\n  {tuning.as_flags(merged)}")
    else:
        terminal.say("\nSome winners set the same key differently, so give each its own entry in sweep.arms.")
    return _SOME_FAILED if None in winners else 0


def _show_trials(learner: str, trials: list[tuning.Trial], scores: list[tuning.Score], seeds: int) -> dict | None:
    """Prints a learner's trials, and returns the winner's overrides if any trial finished."""
    winner, best = min(zip(trials, scores, strict=True), key=lambda pair: pair[1].nll)
    if math.isinf(best.nll):
        terminal.say(f"\n{learner}: every trial diverged. Start from a smaller step size.")
        return None
    terminal.say(
        f"\n{learner}: {len(trials)} trials on {best.labels:,} labels, "
        f"judged by the NLL of {best.validation_rows:,} validation labels" + f" for each of {seeds} seeds" * (seeds > 1)
    )
    for trial, score in zip(trials, scores, strict=True):
        nll = "diverged" if math.isinf(score.nll) else f"{score.nll:.4f}"
        overrides = tuning.as_flags(trial.overrides) or "(it has no setting to tune)"
        terminal.say(f"  {'best' if trial is winner else '':4}  {nll:>8}  {overrides}")
    return winner.overrides
