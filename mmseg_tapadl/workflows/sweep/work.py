"""Checking a sweep's runs before any trains, and then working through them. One that fails stops no other."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from mmseg_tapadl.checks import check_config
from mmseg_tapadl.description import digest
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.sweep_folder import PLAN, SweepPlan, read_state, write_record
from mmseg_tapadl.evaluation.scoring import check_benchmark
from mmseg_tapadl.workflows.sweep.runs import Job, SweepRun, require_one_batch

Execute = Callable[[Job], str | None]  # runs a job, and returns why it failed, if it did
_TOGETHER = 12  # models whose weights are in memory at once


def check(runs: Sequence[SweepRun], data_is_here: bool, one_process: bool, accept_code: bool) -> None:
    """Find each run's jobs. Training takes days, so every mistake that can show before it does. Writes nothing."""
    for run in runs:
        run.require_unchanged(accept_code)
    for run in runs:
        run.jobs = run.find_jobs(data_is_here)
    # Listing ImageNet-C takes minutes, so arms that differ only in their model are checked as one.
    unfinished = [run for run in reversed(runs) if run.jobs and data_is_here]
    for run in {digest(run.sweep.arms[run.arm].to_dict() | {"model": None}): run for run in unfinished}.values():
        with _naming(run):
            for name, options in run.sweep.benchmarks.values():
                check_benchmark(run.final.cfg, name, **options)
    training = [run for run in runs if _jobs(run, "train")]
    pending = [each for run in training for each in run.untrained()] if one_process else []
    require_one_batch([each for run in runs for each in run.trainings], pending)
    for run in {run.arm: run for run in training}.values():
        with _naming(run):
            for each in run.untrained():
                check_config(each.cfg, training=True, processes=1 if one_process else None)


def lay_out(runs: Sequence[SweepRun], folder: Path, data_is_here: bool) -> None:
    """Write each training's config, and what `report` needs to know of the sweep."""
    sweep, known_data = runs[0].sweep, dict[str, dict]()
    for run in runs:
        if state := read_state(run.folder):
            run.failure, run.marks = state.failure if run.jobs else None, state.marks
        if data_is_here:
            again = [each.folder for each in run.untrained()] if run.jobs else []
            run.marks = [mark for each in run.trainings if each.folder not in again for mark in each.marks(known_data)]
        for each in run.trainings:
            each.write_config()
        run.write_state()
    folders = [run.folder.relative_to(folder).as_posix() for arm in sweep.arms for run in runs if run.arm == arm]
    write_record(folder / PLAN, SweepPlan(folders, sweep.baselines))


def work_through(runs: Sequence[SweepRun], execute: Execute) -> None:
    """Train some runs, score those in one pass over each benchmark, and so on. A run keeps why it failed.

    Those that failed before come last, in case they take the process or the GPU down with them.
    """

    def attempt(run: SweepRun, jobs: list[Job]) -> None:
        if not run.failure:
            run.failure = next(filter(None, map(execute, jobs)), None)
            run.write_state()
            if run.failure:
                print(f"{run.arm}, seed {run.seed} failed. {run.failure}", file=sys.stderr)

    numbers, rounds = count(1), ([run for run in runs if not run.failure], [run for run in runs if run.failure])
    for some in (own[start : start + _TOGETHER] for own in rounds for start in range(0, len(own), _TOGETHER)):
        by_benchmark = defaultdict(list)
        for run in some:
            title, run.failure = f"Run {next(numbers)} of {len(runs)}: {run.arm}, seed {run.seed}", None
            print(title if run.jobs else f"{title} is finished", file=sys.stderr)
            attempt(run, _jobs(run, "train"))
            for job in _jobs(run, "test"):
                by_benchmark[digest(job.flags)].append((run, job))
        for tests in by_benchmark.values():
            jobs = [job for run, job in tests if not run.failure]
            if len(jobs) < 2 or execute(jobs[0]._replace(words=[word for job in jobs for word in job.words])):
                for run, job in tests:  # which tells whose fault it was, and keeps the finished sets
                    attempt(run, [job])
        for run in some:
            attempt(run, _jobs(run, "attention"))


def _jobs(run: SweepRun, command: str) -> list[Job]:
    return [job for job in run.jobs if job.command == command]


@contextmanager
def _naming(run: SweepRun) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The arm {run.arm}: {error}") from error
