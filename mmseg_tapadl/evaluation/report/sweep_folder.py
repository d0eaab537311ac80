"""What a sweep's folder says beside its results: `sweep.json` for the whole, and `<arm>/seed<N>.json` for each run.

A folder without them is known by its `<arm>/seed<N>/results.json`.
"""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mmseg_tapadl.evaluation.results import FILE_NAME as RESULTS
from mmseg_tapadl.files import versioned_json, write_json

VERSION = 1
PLAN = "sweep.json"


@dataclass
class SweepPlan:
    """What the latest `sweep` command was asked for. `runs` are folders within the sweep's, in the table's order."""

    runs: list[str] = field(default_factory=list)
    baselines: list[str] = field(default_factory=list)


@dataclass
class RunState:
    """What a sweep knows of one run beside its results.

    `recipe` is equal among the seeds of one arm. `marks` are sentences that must go with the run's scores.
    """

    arm: str
    recipe: str
    failure: str | None = None
    marks: list[str] = field(default_factory=list)


def write_record(path: Path, record: SweepPlan | RunState) -> None:
    write_json(path, dict(version=VERSION, **asdict(record)))


def read_plan(folder: Path) -> SweepPlan:
    return _read(folder / PLAN, SweepPlan) or SweepPlan()


def read_state(run: Path) -> RunState | None:
    return None if seed_of(run) is None else _read(state_path(run), RunState)


def state_path(run: Path) -> Path:
    return run.absolute().with_suffix(".json")


def seed_of(run: Path) -> int | None:
    match = re.fullmatch(r"seed(\d+)", run.absolute().name)
    return int(match[1]) if match else None


def run_folders(folder: Path) -> list[Path]:
    """The runs of the latest plan, finished or not, and then all others that have a result. Empty for other folders."""
    scored = (path for path in folder.glob(f"*/seed*/{RESULTS}") if seed_of(path.parent) is not None)
    others = [path.parent for path in sorted(scored, key=lambda path: (path.stat().st_mtime, path))]
    return list(dict.fromkeys([*(folder / run for run in read_plan(folder).runs), *others]))


def _read(path: Path, kind: type) -> Any:
    if not path.is_file():
        return None
    with versioned_json(path, VERSION, "Remove it, and run the sweep again.") as content:
        del content["version"]
        return kind(**content)
