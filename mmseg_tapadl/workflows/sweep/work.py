"""Checking a sweep's runs before any trains, and then working through them. One that fails stops no other."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from mmseg_tapadl.checks import check_config
from mmseg_tapadl.description import digest
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.sweep_folder import PLAN, SweepPlan, read_state, write_record
from mmseg_tapadl.evaluation.scoring import check_benchmark
from mmseg_tapadl.workflows.sweep.runs import Job, SweepRun
from mmseg_tapadl.workflows.sweep.trainings import require_one_batch

Work = list[tuple[SweepRun, list[Job]]]
Execute = Callable[[Job], str | None]  # runs a job, and returns why it failed, if it did
_TOGETHER = 12  # models whose weights are in memory at once


def check(runs: Sequence[SweepRun], data_is_here: bool, one_process: bool, accept_code: bool = False) -> Work:
    """What each run still needs. Training takes days, so every mistake that can show before it does. Writes nothing."""
    for run in runs:
        run.require_unchanged(accept_code)
    work = [(run, run.jobs(data_is_here)) for run in runs]
    # Listing ImageNet-C takes minutes, so arms that differ only in their model are checked as one.
    unfinished = [run for run, jobs in reversed(work) if jobs and data_is_here]
    for run in {digest(run.sweep.arms[run.arm].to_dict() | {"model": None}): run for run in unfinished}.values():
        with _naming(run):
            for name, options in run.sweep.benchmarks.values():
                check_benchmark(run.final.cfg, name, **options)
    training = [run for run, jobs in work if jobs and jobs[0].command == "train"]
    pending = [each for run in training for each in run.untrained()] if one_process else []
    require_one_batch([each for run in runs for each in run.trainings], pending)
    for run in {run.arm: run for run in training}.values():
        with _naming(run):
            for each in run.untrained():
                check_config(each.cfg, training=True, processes=1 if one_process else None)
    return work


def lay_out(work: Work, folder: Path, data_is_here: bool) -> None:
    """Write each training's config, and what `report` needs to know of the sweep."""
    sweep, known_data = work[0][0].sweep, dict[str, dict]()
    for run, jobs in work:
        again = run.untrained() if jobs else []
        kept = [each for each in run.trainings if each.folder not in [other.folder for other in again]]
        state = read_state(run.folder)
        marks = state.marks if state else []
        if data_is_here:
            marks = [mark for each in kept for mark in each.marks(known_data)]
        for each in run.trainings:
            each.write_config()
        run.write_state(state.failure if state and jobs else None, marks)
    runs = sorted((run for run, _ in work), key=lambda run: list(sweep.arms).index(run.arm))
    write_record(folder / PLAN, SweepPlan([run.folder.relative_to(folder).as_posix() for run in runs], sweep.baselines))


def work_through(work: Work, execute: Execute) -> list[SweepRun]:
    """Train some runs, score those in one pass over each benchmark, and so on. Returns the runs that failed.

    Those that failed before come last, in case they take the process or the GPU down with them.
    """
    states = {run.folder: read_state(run.folder) for run, _ in work}
    failures: dict[Path, str] = {}
    numbers = count(1)

    def attempt(run: SweepRun, jobs: Iterable[Job]) -> None:
        if run.folder in failures:
            return
        failure = next(filter(None, map(execute, jobs)), None)
        run.write_state(failure, state.marks if (state := states[run.folder]) else [])
        if failure:
            print(f"{run.arm}, seed {run.seed} failed. {failure}", file=sys.stderr)
            failures[run.folder] = failure

    for failed_before in False, True:
        own = [pair for pair in work if bool((state := states[pair[0].folder]) and state.failure) == failed_before]
        for some in (own[start : start + _TOGETHER] for start in range(0, len(own), _TOGETHER)):
            for run, jobs in some:
                title = f"Run {next(numbers)} of {len(work)}: {run.arm}, seed {run.seed}"
                print(title if jobs else f"{title} is finished", file=sys.stderr)
                attempt(run, _named("train", jobs))
            for tests in _by_benchmark(some):
                tests = [(run, job) for run, job in tests if run.folder not in failures]
                if len(tests) < 2 or execute(Job.joined([job for _, job in tests])):
                    for run, job in tests:  # which tells whose fault it was, and keeps the finished sets
                        attempt(run, [job])
            for run, jobs in some:
                attempt(run, _named("attention", jobs))
    return [run for run, _ in work if run.folder in failures]


def _named(name: str, jobs: Iterable[Job]) -> list[Job]:
    return [job for job in jobs if job.command == name]


def _by_benchmark(work: Work) -> Iterable[list[tuple[SweepRun, Job]]]:
    tests = defaultdict(list)
    for run, jobs in work:
        for job in _named("test", jobs):
            tests[digest(job.flags)].append((run, job))
    return tests.values()


@contextmanager
def _naming(run: SweepRun) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The arm {run.arm}: {error}") from error
