"""`mmseg-tapadl sweep`."""

import argparse
import re
import shlex
import subprocess
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.config import DictAction
from mmengine.logging import MMLogger

from mmseg_tapadl.cli import attention, run_command
from mmseg_tapadl.cli._arguments import add_cfg_options
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.formats import as_text
from mmseg_tapadl.workflows.sweep.definition import read_sweep
from mmseg_tapadl.workflows.sweep.runs import Job, plan_runs, require_one_batch
from mmseg_tapadl.workflows.sweep.summary import output_folder, summarise
from mmseg_tapadl.workflows.sweep.work import check, lay_out, work_through


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", help="a sweep file that defines the variants (arms), or a config to vary with --arm")
    parser.add_argument(
        "--arm",
        nargs="+",
        action="append",
        metavar=("NAME", "KEY=VALUE"),
        help="add a variant with these overrides, or select one of the sweep file by name; may be repeated",
    )
    parser.add_argument(
        "--baseline",
        action="append",
        metavar="NAME",
        help="the arm that differences are taken from (default: the sweep file's, else `baseline`, else the first)",
    )
    parser.add_argument(
        "--seeds", nargs="+", type=int, metavar="N", help="the training seeds (default: the sweep file's, else 0 1 2)"
    )
    parser.add_argument(
        "--benchmarks", nargs="+", metavar="NAME", help="what to evaluate on (default: the sweep file's, else clean)"
    )
    parser.add_argument("--data-root", metavar="DIR", help="the training set's folder, in place of the config's")
    parser.add_argument("--work-dir", metavar="DIR", help="where the runs and the table go (default: work_dirs/SWEEP)")
    parser.add_argument(
        "--accept-changes",
        action="store_true",
        help="keep finished runs even if a module of `custom_imports` has changed, and mark them",
    )
    add_cfg_options(parser)
    elsewhere = parser.add_mutually_exclusive_group()
    elsewhere.add_argument(
        "--run-with",
        metavar="PREFIX",
        help="run each training and test through PREFIX, such as a torchrun or srun command",
    )
    elsewhere.add_argument(
        "--print-commands",
        nargs="?",
        const="",
        metavar="PREFIX",
        help="print a line per unfinished run in place of running it, with PREFIX before each command",
    )
    parser.add_argument(
        "--launcher",
        choices=["pytorch", "slurm", "mpi"],
        help="how the command in --run-with or --print-commands starts processes: pytorch for torchrun, slurm for srun",
    )


def run(args: argparse.Namespace) -> None:
    printing, prefix = args.print_commands is not None, args.print_commands or args.run_with or ""
    if args.launcher and not prefix:
        raise InputError("--launcher needs a command such as torchrun or srun, in --run-with or --print-commands.")
    with _stdout_kept_clear():
        sweep = read_sweep(args.sweep, _arms(args.arm), args.seeds, args.benchmarks, args.cfg_options, args.baseline)
        work_dir = Path(args.work_dir or Path("work_dirs", Path(args.sweep).stem)).absolute()
        output = output_folder(work_dir)
        runs = plan_runs(sweep, work_dir, args.data_root)
        check(runs, data_is_here=not printing, one_process=not args.launcher, accept_code=args.accept_changes)
        _check_attention(job for run in runs for job in run.jobs)
        lay_out(runs, work_dir, data_is_here=not printing)
    if printing:
        for run in runs:
            if run.jobs:
                print(" && ".join(_shell(job, prefix, args.launcher) for job in run.jobs))
        return

    if args.run_with is None:
        work_through(runs, partial(_run_here, debug=args.debug))
    else:
        work_through(runs, partial(_run_apart, prefix=prefix, launcher=args.launcher))
    if args.launcher:  # only now is it known how many processes the prefix starts
        require_one_batch([each for run in plan_runs(sweep, work_dir, args.data_root) for each in run.trainings])
    print(*map(as_text, summarise(runs, output)), f"Saved in {work_dir}/summary.*", sep="\n")
    if failed := [f"{run.arm}, seed {run.seed}" for run in runs if run.failure]:
        names = "; ".join(failed)
        raise InputError(f"{len(failed)} of {len(runs)} runs failed: {names}. The same command tries them again.")


@contextmanager
def _stdout_kept_clear() -> Iterator[None]:
    """Keep log lines, and what a user's module prints, out of the printed commands, which may go to a shell."""
    with redirect_stdout(sys.stderr):
        logger = MMLogger.get_current_instance()
        level = logger.level
        logger.setLevel("ERROR")
        try:
            yield
        finally:
            logger.setLevel(level)


def _run_here(job: Job, debug: bool) -> str | None:
    """Run a job in this process, and return why it failed, if it did. A signal stops the whole sweep."""
    try:
        run_command(job.arguments())
    except (InputError, OSError) as error:
        if debug:
            traceback.print_exc()
        return str(error)
    except Exception as error:  # of the user's own code, or a lack of memory
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    return None


def _run_apart(job: Job, prefix: str, launcher: str | None) -> str | None:
    code = subprocess.run(_shell(job, prefix, launcher), shell=True, check=False, stdout=sys.__stderr__).returncode
    return f"`{job.command}` exited with the code {code}." if code else None


def _check_attention(jobs: Iterable[Job]) -> None:
    parser = argparse.ArgumentParser("mmseg-tapadl sweep: `attention`", usage=argparse.SUPPRESS, allow_abbrev=False)
    attention.add_arguments(parser)
    for job in jobs:
        if job.command == "attention":
            parser.parse_args(job.arguments()[1:])


def _arms(given: list[list[str]] | None) -> dict[str, dict[str, Any]]:
    arms: dict[str, dict[str, Any]] = {}
    for name, *overrides in given or ():
        if name in arms or re.match(r"\w+\.[\w.]+=", name) or not all("=" in override for override in overrides):
            raise InputError(f"--arm {name} must be given once, as --arm NAME KEY=VALUE ...")
        parsed = argparse.Namespace()
        DictAction([], "overrides")(None, parsed, overrides)
        arms[name] = parsed.overrides
    return arms


def _shell(job: Job, prefix: str, launcher: str | None) -> str:
    words = ["mmseg-tapadl", *job.arguments(), *(["--launcher", launcher] if launcher else [])]
    return f"{prefix} {shlex.join(words)}".strip()
