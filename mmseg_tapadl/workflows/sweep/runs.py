"""One arm with one seed: its trainings, whether they are still what the sweep asks for, and the jobs that it needs."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from mmseg_tapadl.benchmarks.options import flag
from mmseg_tapadl.config import load_config, total_batch, training_settings
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.datasets.describe import describe_training_data
from mmseg_tapadl.description import differences, digest, plain, portable, require_same
from mmseg_tapadl.engine.describe import describe_training, recorded_training
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import read_result
from mmseg_tapadl.evaluation.report.attention import FILE_NAME as ATTENTION
from mmseg_tapadl.evaluation.report.sweep_folder import RunState, state_path, write_record
from mmseg_tapadl.evaluation.results import FILE_NAME as RESULTS
from mmseg_tapadl.evaluation.scoring import why_stale
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.pseudo_labels.hook import describe_distillation
from mmseg_tapadl.workflows.sweep.definition import Sweep, dotted, stages_named

_DATA = ("photos", "labels")


@dataclass
class Training:
    """One training of a run, with its config and its folder. `stage` is empty for the one that is scored."""

    cfg: Config
    folder: Path
    stage: str = ""

    @property
    def config(self) -> Path:
        return self.folder.with_suffix(".py")

    @property
    def checkpoint(self) -> Path:
        """The file that training writes last."""
        epochs = self.cfg.train_cfg.get("max_epochs")
        template = (self.cfg.get("default_hooks", {}).get("checkpoint") or {}).get("filename_tmpl")
        template = template or ("epoch_{}.pth" if epochs else "iter_{}.pth")
        return self.folder / template.format(epochs or self.cfg.train_cfg.get("max_iters"))

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """The description of what was trained here, as it was when first asked for. Empty if nothing was saved."""
        return (recorded_training(self.folder) or {}).get("description", {})

    def write_config(self) -> None:
        text = self.cfg.pretty_text
        if not self.config.exists() or self.config.read_text("utf-8") != text:
            with atomic_write(self.config) as partial:
                partial.write_text(text, encoding="utf-8")

    def require_unchanged(self, run: Path, accept_code: bool) -> None:
        """Refuse a change, as work in the folder `run` rests on this. Without a record, its config file stands in."""
        recorded, present = dict(self.recorded), describe_training(self.cfg, data=False)
        if self.config.exists() and not ("weights" in recorded and "weights" in present):
            earlier = Config.fromfile(self.config, import_custom_modules=False).to_dict()
            recorded.setdefault("config", describe_training(Config(earlier), data=False)["config"])
            recorded["start"], present["start"] = _start(earlier), _start(self.cfg.to_dict())
        cure = f"Choose another --work-dir, or remove {' and '.join(map(str, dict.fromkeys([self.folder, run])))}."
        require_same(recorded, present, f"{self.folder} was trained otherwise", cure, ["code", "protocol"])
        if not accept_code:
            mark = f"{cure} --accept-changes keeps its weights, scores them again and marks the row."
            require_same(recorded, {"code": present["code"]}, f"{self.folder} was trained otherwise", mark)
        if any(differences(recorded, self._distillation("teacher"))):
            raise InputError(
                f"{self.folder} was distilled from other weights than those of `unlabelled.teacher`. {cure}"
            )

    def marks(self, known_data: dict[str, dict]) -> Iterator[str]:
        """How the data, and any code whose change was accepted, have changed since.

        `known_data` keeps the descriptions of the data sets, which most trainings share.
        """
        present = {"code": describe_training(self.cfg, data=False)["code"]}
        if self.recorded.keys() & _DATA:
            key = digest(self.cfg.train_dataloader.dataset)
            with suppress(InputError):  # finished weights need their training data no more
                if key not in known_data:
                    known_data[key] = describe_training_data(load_config(self.cfg, {"val_dataloader": None}))
                present |= known_data[key]
        present |= self._distillation("unlabelled")
        for difference in differences(self.recorded, present, ["photos.val", "labels.val"]):
            section, _, name = difference.key.partition(".")
            what = dict(code=f"module {name}", unlabelled="unlabelled images", photos="training images")
            yield f"Trained before the {what.get(section, f'training {section}')} changed."

    def _distillation(self, section: str) -> dict[str, Any]:
        """That section as it is now, if it was recorded. Finished weights need neither teacher nor images."""
        if section in self.recorded and self.cfg.get("unlabelled"):
            with suppress(InputError):
                return {section: describe_distillation(self.cfg, section)}
        return {}


def require_one_batch(trainings: Sequence[Training], pending: Sequence[Training] = ()) -> None:
    """Refuse total batches that differ by the number of processes alone. `pending` ones are about to train on one.

    A config that sets `total_batch` is held to that instead.
    """
    first: dict[str, tuple[Training, int, int]] = {}
    saved = [(each, each.recorded["protocol"]["total_batch"]) for each in trainings if "protocol" in each.recorded]
    for each, batch in [*saved, *((each, total_batch(each.cfg, 1)) for each in pending)]:
        if wanted := each.cfg.get("total_batch"):
            if batch != wanted and any(each is other and batch == own for other, own in saved):
                raise InputError(
                    f"{each.folder} was trained at a total batch of {batch}, and `total_batch` is {wanted}. "
                    f"Remove that folder, or give --cfg-options total_batch={batch}."
                )
            continue
        processes = batch // total_batch(each.cfg, 1)
        other, other_batch, other_processes = first.setdefault(each.stage, (each, batch, processes))
        if processes != other_processes:
            raise InputError(
                f"The total batch is {other_batch} in {other.folder}, on {other_processes} processes, but {batch} in "
                f"{each.folder}, on {processes}. Train all on as many processes, with --run-with or --print-commands, "
                "and remove the folders of the others. To compare total batches, set `total_batch` in each arm."
            )


def _start(config: Mapping[str, Any]) -> dict[str, str]:
    """The names of the files that training starts from, for when their contents are unknown."""
    starts = ("checkpoint", "load_from", "pretrained")
    return {key: Path(str(file)).name for key, file in dotted(config) if key.rpartition(".")[2] in starts}


class Job(NamedTuple):
    """One call of `mmseg-tapadl`. `words` name its models, each with its own flags, and `flags` hold for them all."""

    command: str
    words: list[str]
    flags: dict[str, Any]

    def arguments(self) -> list[str]:
        words = [self.command, *self.words]
        for name, value in self.flags.items():
            if isinstance(value, list | tuple):
                words += [flag(name), *map(str, value)]
            elif isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words.append(f"{flag(name)}={value}")
        return words


@dataclass
class SweepRun:
    """One arm with one seed. `trainings` are its stages, and last the one that is scored.

    `jobs` are those that it still needs. `failure` and `marks` are as in `RunState`.
    """

    sweep: Sweep
    arm: str
    seed: int
    trainings: list[Training]
    jobs: list[Job] = field(default_factory=list)
    failure: str | None = None
    marks: list[str] = field(default_factory=list)

    @property
    def final(self) -> Training:
        return self.trainings[-1]

    @property
    def folder(self) -> Path:
        return self.final.folder

    def require_unchanged(self, accept_code: bool) -> None:
        """Refuse a change to any training on which saved work rests."""
        scored = (self.folder / RESULTS).exists()
        for at, training in enumerate(self.trainings):
            if scored or any(later.recorded for later in self.trainings[at:]):
                training.require_unchanged(self.folder, accept_code)

    def find_jobs(self, data_is_here: bool) -> list[Job]:
        """The jobs that it needs, in order. With up-to-date scores it needs none, even without its checkpoints."""
        model, every = [str(self.final.config), str(self.final.checkpoint)], {}
        for key, (name, options) in self.sweep.benchmarks.items():
            flags = dict(options, benchmark=name, key=key, overwrite=True)
            if "show_dir" in flags:  # a run overwrites only its own pictures
                flags["show_dir"] = Path(options["show_dir"], *self.folder.parts[-2:], key)
            every[key] = Job("test", [*model, f"--work-dir={self.folder}", f"--name={self.arm}"], flags)
        entries = read_result(self.folder) if (self.folder / RESULTS).exists() else {}
        done = {key for key in every.keys() & entries.keys() if self._is_current(entries[key], key, data_is_here)}
        missing, jobs = [job for key, job in every.items() if key not in done], list(every.values())
        if (asked := self.sweep.attention) is not None:
            flags = {name: value for name, value in asked.items() if value is not None and value is not False}
            words = [*model, f"--out={self.folder / 'attention'}", f"--names={self.arm}"]
            jobs.append(Job("attention", words, dict(flags, overwrite=True)))
            if missing or not self._is_analysed([entries[key] for key in done]):
                missing.append(jobs[-1])
        if not missing or self.final.checkpoint.exists():
            return missing
        return [Job("train", [str(t.config)], dict(work_dir=t.folder, resume=True)) for t in self.untrained()] + jobs

    def untrained(self) -> list[Training]:
        return [] if self.final.checkpoint.exists() else [t for t in self.trainings if not t.checkpoint.exists()]

    def analysis(self) -> dict[str, Any] | None:
        """What its attention.json holds."""
        path = self.folder / "attention" / ATTENTION
        return json.loads(path.read_bytes()) if path.exists() else None

    def write_state(self) -> None:
        configs = [*(stage.cfg for stage in self.sweep.stages[self.arm].values()), self.sweep.arms[self.arm]]
        taught = [cfg.unlabelled for cfg in configs if cfg.get("unlabelled")]
        recipe = digest([[training_settings(cfg.to_dict()), cfg.model] for cfg in configs] + taught)
        write_record(state_path(self.folder), RunState(self.arm, recipe, self.failure, self.marks))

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
    """A sweep's runs, each in `<arm>/seed<N>`. Seeds are the outer loop, so a first full row comes early."""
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
    checkpoints = {training.stage: str(training.checkpoint) for training in earlier}
    cfg.merge_from_dict({key: checkpoints[stage] for key, stage in stages_named(cfg.to_dict()).items()})
    return cfg
