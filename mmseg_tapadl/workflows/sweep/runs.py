"""One arm with one seed: its folder, and the jobs that it still needs."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.benchmarks.options import flag
from mmseg_tapadl.config import load_config, training_settings
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.description import digest, plain, portable
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import read_result
from mmseg_tapadl.evaluation.report.attention import FILE_NAME as ATTENTION
from mmseg_tapadl.evaluation.report.sweep_folder import RunState, state_path, write_record
from mmseg_tapadl.evaluation.results import FILE_NAME as RESULTS
from mmseg_tapadl.evaluation.scoring import why_stale
from mmseg_tapadl.workflows.sweep.definition import Sweep
from mmseg_tapadl.workflows.sweep.stages import fill_in
from mmseg_tapadl.workflows.sweep.trainings import Training


@dataclass(frozen=True)
class Job:
    """One call of `mmseg-tapadl`. Its `flags` hold for all its models, and each of `model_flags` for one."""

    command: str
    paths: Sequence[Path]
    flags: dict[str, Any]
    model_flags: Sequence[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def joined(cls, jobs: Sequence["Job"]) -> "Job":
        """One job for the models of several that have the same `flags`."""
        paths = [path for job in jobs for path in job.paths]
        return replace(jobs[0], paths=paths, model_flags=[own for job in jobs for own in job.model_flags])

    def arguments(self) -> list[str]:
        words = [self.command, *map(str, self.paths)]
        for name, value in (pair for flags in (*self.model_flags, self.flags) for pair in flags.items()):
            if isinstance(value, list | tuple):
                words += [flag(name), *map(str, value)]
            elif isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words.append(f"{flag(name)}={value}")
        return words


@dataclass
class SweepRun:
    """One arm with one seed. `trainings` are its stages, and last the one that is scored."""

    sweep: Sweep
    arm: str
    seed: int
    trainings: list[Training]

    @property
    def final(self) -> Training:
        return self.trainings[-1]

    @property
    def folder(self) -> Path:
        return self.final.folder

    def require_unchanged(self, accept_code: bool) -> None:
        """Every training on which saved work rests, in their order."""
        scored = (self.folder / RESULTS).exists()
        for at, training in enumerate(self.trainings):
            if scored or any(later.recorded for later in self.trainings[at:]):
                training.require_unchanged(self.folder, accept_code)

    def jobs(self, data_is_here: bool = True) -> list[Job]:
        """In order. A run whose scores are up to date needs none, even if its checkpoints were removed."""
        model, own = [self.final.config, self.final.checkpoint], dict(work_dir=self.folder, name=self.arm)
        every = {}
        for key, (name, options) in self.sweep.benchmarks.items():
            flags = dict(options, benchmark=name, key=key, overwrite=True)
            if "show_dir" in flags:  # a run overwrites only its own pictures
                flags["show_dir"] = Path(options["show_dir"], *self.folder.parts[-2:], key)
            every[key] = Job("test", model, flags, [own])
        entries = read_result(self.folder) if (self.folder / RESULTS).exists() else {}
        done = {key for key in every.keys() & entries.keys() if self._is_current(entries[key], key, data_is_here)}
        missing, jobs = [job for key, job in every.items() if key not in done], list(every.values())
        if self.sweep.attention is not None:
            flags = {
                name: value for name, value in self.sweep.attention.items() if value is not None and value is not False
            }
            jobs.append(
                Job(
                    "attention",
                    model,
                    dict(flags, overwrite=True),
                    [dict(out=self.folder / "attention", names=self.arm)],
                )
            )
            if missing or not self._is_analysed([entries[key] for key in done]):
                missing.append(jobs[-1])
        if not missing or self.final.checkpoint.exists():
            return missing
        return [
            Job("train", [each.config], dict(work_dir=each.folder, resume=True)) for each in self.untrained()
        ] + jobs

    def untrained(self) -> list[Training]:
        return [] if self.final.checkpoint.exists() else [t for t in self.trainings if not t.checkpoint.exists()]

    def analysis(self) -> dict[str, Any] | None:
        """What its attention.json holds."""
        path = self.folder / "attention" / ATTENTION
        return json.loads(path.read_bytes()) if path.exists() else None

    def write_state(self, failure: str | None, marks: list[str]) -> None:
        configs = [*(stage.cfg for stage in self.sweep.stages[self.arm].values()), self.sweep.arms[self.arm]]
        taught = [cfg.unlabelled for cfg in configs if cfg.get("unlabelled")]
        recipe = digest([[training_settings(cfg.to_dict()), cfg.model] for cfg in configs] + taught)
        write_record(state_path(self.folder), RunState(self.arm, recipe, failure, marks))

    def _is_current(self, entry: Any, key: str, data_is_here: bool) -> bool:
        name, options = self.sweep.benchmarks[key]
        checkpoint = self.final.checkpoint if self.final.checkpoint.exists() else None
        try:
            return why_stale(entry, self.final.cfg, checkpoint, name, **options) is None
        except InputError:  # `test` will tell what is wrong, and finds what is finished
            return checkpoint is None and not data_is_here

    def _is_analysed(self, entries: list) -> bool:
        """Whether the analysis is of the scored weights, and has the settings that the sweep asks for."""
        settings, asked = (self.analysis() or {}).get("settings"), self.sweep.attention or {}
        if not settings or not {entry["model"]["weights_sha256"] for entry in entries} <= {*settings["weights_sha256"]}:
            return False
        recorded = portable(settings["options"])
        return all(recorded.get(name) in (value, [value]) for name, value in portable(plain(asked)).items())


def plan_runs(sweep: Sweep, work_dir: Path, data_root: str | None = None) -> list[SweepRun]:
    """Each run lives in `<arm>/seed<N>`. Seeds are the outer loop, so a first full row comes early."""
    folders: dict[str, str] = {}
    for arm in sweep.arms:
        name = re.sub(r"[^\w.+=-]+", "_", arm).strip("._") or "arm"
        if (other := folders.setdefault(name.lower(), arm)) != arm:
            raise InputError(f"The arms {other!r} and {arm!r} would share the folder {name}. Rename one.")
    runs = []
    for seed in sweep.seeds:
        for name, arm in folders.items():
            trainings: list[Training] = []
            for stage, own in sweep.stages[arm].items():
                cfg = _config(arm, own.cfg, seed, own.data_root if own.own_data else data_root, trainings)
                trainings.append(Training(cfg, work_dir / name / f"seed{seed}-{stage}", stage))
            cfg = _config(arm, sweep.arms[arm], seed, data_root, trainings)
            runs.append(SweepRun(sweep, arm, seed, [*trainings, Training(cfg, work_dir / name / f"seed{seed}")]))
    return runs


def _config(arm: str, cfg: Config, seed: int, data_root: str | None, earlier: list[Training]) -> Config:
    if not cfg.get("train_cfg"):
        raise InputError(f"The config of the arm {arm} cannot be trained: it sets no `train_cfg`.")
    cfg = load_config(cfg, {"randomness.seed": seed})
    if data_root is not None:
        set_data_root(cfg, Path(data_root).absolute())
    fill_in(cfg, {training.stage: training.checkpoint for training in earlier})
    return cfg
