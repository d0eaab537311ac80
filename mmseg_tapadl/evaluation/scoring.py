"""One model on one benchmark: its data, the checks before the first image, the sets that are left, and the entry."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.config import Config

from mmseg_tapadl import devices
from mmseg_tapadl.benchmarks.base import Benchmark, Record
from mmseg_tapadl.benchmarks.identity import is_ours, why_incomparable, why_other_inputs
from mmseg_tapadl.benchmarks.table import build_benchmark
from mmseg_tapadl.checks import check_config
from mmseg_tapadl.config import is_classification, load_config, loader_of, scope_of, type_name
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.datasets.search import matches
from mmseg_tapadl.description import code_hashes, file_hashes, first_difference, plain, portable
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import loop, old_formats, provenance, sets
from mmseg_tapadl.evaluation.results import add_entry, finite, read_result
from mmseg_tapadl.inference import Predictor, load
from mmseg_tapadl.inference.classes import names_and_colours
from mmseg_tapadl.inference.openmmlab import Configured, describe_config, tta_pipeline
from mmseg_tapadl.inference.views import all_steps, other_step
from mmseg_tapadl.outputs import OutputFolder
from mmseg_tapadl.ranks import on_first_rank

_WORKERS_FOR_A_GPU = 12  # at 2048 × 1024, each may take 1.5 GiB
_WORKERS = 4  # for a model without a config


class Scoring:
    """The scoring of one model on one benchmark, into one work folder. `cfg` is the benchmark's data config.

    All ranks make one together, which refuses all that can be told before the first image. The first rank alone calls
    `unfinished` and `save`.
    """

    def __init__(self, model: Predictor, benchmark: Benchmark, cfg: Config, folder: Path, overwrite: bool) -> None:
        self.model, self.benchmark, self.cfg, self.folder, self.overwrite = model, benchmark, cfg, folder, overwrite
        if not model.sees_pixels and (benchmark.changes_images or model.tta or model.amp):
            raise InputError(
                f"{model.name} is a folder of masks, so corruptions, attacks, --tta and --amp cannot apply."
            )
        with scope_of(cfg):
            benchmark.check_model(model)
            self.model_identity = model.describe()
            self.model_identity["code"] |= code_hashes(cfg)  # of the data's own classes too
            self.identity = full_identity(self.model_identity, benchmark)
            if model.record.seen:  # all ranks share the hashing that the first needs next
                file_hashes(benchmark.image_files(), shared=True)
            self.training = on_first_rank(provenance.training, model, benchmark)
            machine = provenance.arithmetic(model) | provenance.versions()
            self.files = sets.set_files(benchmark, [self.model_identity, machine, model.cacheable], folder / "sets")
        self.pictures = on_first_rank(self._picture_folder) if benchmark.options.show_dir else None
        benchmark.pictures = self.pictures.staging if self.pictures else None

    def unfinished(self, force: bool | None) -> list[str]:
        """The sets that are still to score. With `force` that is all of them, as by default for a model in memory."""
        force = not self.model.cacheable if force is None else force
        names, staging = [], self.benchmark.pictures
        for name, path in self.files.items():
            pictured = staging is None or all((staging / file).is_file() for file in self.benchmark.picture_names(name))
            if force or (staging and not staging.exists()):
                shutil.rmtree(sets.items_folder(path), ignore_errors=True)
            if force or not (pictured and sets.is_finished(path)):
                names.append(name)
        return names

    @property
    def workers(self) -> int:
        """How many loader processes. A GPU waits for corruptions, so it gets many. On a CPU they slow the model."""
        if self.benchmark.options.workers is not None:
            return self.benchmark.options.workers
        wanted = loader_of(self.cfg).get("num_workers", 0)
        if self.model.device.type != "cpu" and self.benchmark.slow_to_load:
            wanted = max(wanted, _WORKERS_FOR_A_GPU)
        return devices.usable_workers(wanted)

    def records(self, name: str) -> Record:
        return sets.read_set(self.files[name])

    def save(self, key: str | None) -> dict[str, Any]:
        """Once all sets are finished, add the entry to results.json and return it."""
        benchmark = self.benchmark
        if self.pictures:
            self.pictures.publish()
        with scope_of(self.cfg):
            result = benchmark.summarise(self.records)
        if not is_ours(type(benchmark)):
            result.title += f" ({benchmark.name})"
        for name, path in self.files.items():
            result.sets[name]["file"] = path.relative_to(self.folder).as_posix()
        entry: dict[str, Any] = dict(
            result.as_entry(),
            benchmark=benchmark.name,
            variant=benchmark.options.variant(),
            model=provenance.model(self.model, self.identity, benchmark.input_shape),
            training=self.training | self._training_folder(),
            description=self.identity,
            options=plain(vars(benchmark.options)),
            versions=provenance.versions(),
            date=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        )
        if self.model.trained.get("chosen_on"):
            entry["training"]["chose_checkpoint"] = old_formats.chose_by_split(self.model.trained["chosen_on"], entry)
        if benchmark.reference and (reason := why_incomparable(entry, benchmark.reference, entry["headline"][0])):
            raise _unfit_reference(benchmark, reason)
        return add_entry(self.folder, entry, key, self.overwrite)

    def _training_folder(self) -> dict[str, str]:
        """The way from the work folder to the checkpoint's, where the report finds the logs, if that is near."""
        if not (self.model.source and os.path.isfile(self.model.source)):
            return {}
        here, there = self.folder.resolve(), Path(self.model.source).resolve().parent
        shared = Path(os.path.commonpath([here, there]))
        is_near = shared in (here, *list(here.parents)[:2]) and shared not in Path.home().resolve().parents
        return dict(folder=os.path.relpath(there, here)) if is_near else {}

    def _picture_folder(self) -> OutputFolder:
        """The folder of `--show-dir`, which the benchmarks of one model may share."""
        benchmark, model = self.benchmark, self.model
        work = model.identity() | {"--tta": model.tta, "--amp": model.amp}
        work |= {f"the images in {name}/": benchmark.picture_origin(name) for name in benchmark.sets}
        folder = OutputFolder(
            benchmark.options.show_dir or "",
            "test",
            work,
            overwrite=self.overwrite,
            job=[path.name for path in self.files.values()],
            as_format_1=[dict(self.model_identity, tta=model.tta, amp=model.amp)],
        )
        folder.check(file for name in benchmark.sets for file in benchmark.picture_names(name))
        return folder


def score_together(scorings: Sequence[Scoring], force: bool | None, quiet: bool) -> None:
    """Score what is left of each in one pass over the images."""
    scorers, quiet = [], quiet or not dist.is_main_process()
    for each in scorings:
        names, total = on_first_rank(each.unfinished, force), len(each.files)
        scorers += [sets.SetScorer(each.model, each.benchmark, name, each.files[name]) for name in names]
        if (count := total - len(names)) and not quiet:
            print(f"{count} of {total} sets are already finished. --force scores them again.", file=sys.stderr)
    with scope_of(scorings[0].cfg):
        loop.score_sets(scorers, max(each.workers for each in scorings), quiet)


def check_benchmark(cfg: Config, name: str, **options: Any) -> Benchmark:
    """Find the data and check the options as `score` would, before there are weights to score."""
    return build_benchmark(name, data_config(None, cfg, options), options)


def why_stale(
    entry: Mapping[str, Any], cfg: Config, checkpoint: str | Path | None, name: str, **options: Any
) -> str | None:
    """Why the benchmark `name` would not give this entry now, or None if it would. Nothing is scored.

    Without a `checkpoint`, the weights are taken to be the same.
    """
    benchmark = check_benchmark(cfg, name, **options)
    model = describe_config(cfg) if checkpoint is None else load(cfg, checkpoint, accept_changes=True).describe()
    unknown = ["config.temperature"] if checkpoint is None else []
    with scope_of(cfg):
        if difference := first_difference(entry["description"], portable(full_identity(model, benchmark)), unknown):
            return str(difference)
        return "the labels differ" if old_formats.labels_differ(entry, benchmark) else None


def full_identity(model: Mapping[str, Any], benchmark: Benchmark) -> dict[str, Any]:
    """An entry's `description`: the model's identity and the benchmark's. This also finds the reference's entry."""
    identity = benchmark.identity
    if benchmark.reference_path and not benchmark.reference:
        benchmark.reference = _find_reference(benchmark)
    reference = benchmark.reference and benchmark.reference["model"]["weights_sha256"]
    return finite(plain({**model, **identity, "config": model["config"] | identity["config"], "reference": reference}))


def _find_reference(benchmark: Benchmark) -> dict[str, Any]:
    """The entry of the other result that is on the same inputs. Of several, one with the very same label files."""
    identity = portable(benchmark.identity)
    entries = [
        entry
        for entry in read_result(benchmark.reference_path or "").values()
        if entry["description"]["protocol"]["benchmark"] == identity["protocol"]["benchmark"]
    ]
    reasons = [why_other_inputs(identity, entry["description"]) for entry in entries]
    if fitting := [entry for entry, reason in zip(entries, reasons, strict=True) if reason is None]:
        return max(fitting, key=lambda entry: entry["description"].get("labels") == identity["labels"])
    raise _unfit_reference(benchmark, reasons[0] if reasons else "it holds no result of this benchmark")


def _unfit_reference(benchmark: Benchmark, reason: str | None) -> InputError:
    return InputError(
        f"{benchmark.reference_path} cannot be this run's --reference: {reason}. "
        "Score both with the same data and flags."
    )


def data_config(model: Predictor | None, cfg: Config | None, options: Mapping[str, Any]) -> Config:
    """A config whose test set is `cfg`'s, or else the model's own, with the model's pipeline in front."""
    own = model and model.cfg
    if model and (cfg or own) is None:
        return _without_config(model, options)
    cfg = load_config(cfg or own)  # type: ignore[arg-type]
    check_config(cfg)
    dataset = dataset_to_score(cfg)
    if model is None or (isinstance(model, Configured) and dataset == dataset_to_score(model.cfg)):
        # Data sets that the config joins keep their own pipelines. A classifier's benchmark refuses `tta` itself.
        pipeline = tta_pipeline(cfg) if options.get("tta") and not is_classification(cfg) else None
    else:
        pipeline = model.pipeline
        if not is_classification(cfg):
            for leaf in leaves(dataset):
                _require_label_steps(leaf.get("pipeline") or (), pipeline, model.name)
    if pipeline:
        for leaf in leaves(loader_of(cfg)["dataset"]):
            leaf["pipeline"] = pipeline
    return cfg


def _require_label_steps(own: Sequence, pipeline: Sequence, model: str) -> None:
    """Refuse to replace a data set's `own` pipeline with the model's, if that drops a step that may change labels."""
    steps, kept = list(all_steps(own)), list(map(type_name, all_steps(pipeline)))
    start = next((at for at, step in enumerate(steps) if type_name(step) == "LoadAnnotations"), 0)
    if lost := other_step([step for step in steps[start:] if type_name(step) not in kept]):
        raise InputError(
            f"The test pipeline's `{lost}` may change the labels, and {model} brings a pipeline without it. Let the "
            "data set map the labels, as with `label_values`. A step for images alone belongs before `LoadAnnotations`."
        )


def _without_config(model: Predictor, options: Mapping[str, Any]) -> Config:
    """Plain folders of the model's classes, or Cityscapes if they are its classes and there are no such folders."""
    root = Path(options.get("data_root") or "data/cityscapes")
    dataset: dict = dict(type="CityscapesFolders", data_root=str(root), split="val", pipeline=model.pipeline)
    street_classes = model.classes == names_and_colours("cityscapes", None)[0] or not model.names_classes
    if not street_classes or matches(root, "annotations") or matches(root, "*/annotations"):
        dataset.update(type="PlainFolders", metainfo=dict(classes=model.classes, palette=model.palette))
    return Config(dict(default_scope="mmseg", test_dataloader=dict(num_workers=_WORKERS, dataset=dataset)))
