"""The config that a benchmark reads its data from, also for a model that has none."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.checks import check_config
from mmseg_tapadl.config import is_classification, load_config, loader_of, type_name
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.datasets.search import matches
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.classes import names_and_colours
from mmseg_tapadl.inference.openmmlab import Configured, tta_pipeline
from mmseg_tapadl.inference.views import all_steps, other_step

_WORKERS = 4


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
    """The model's `pipeline` replaces the data set's `own`, whose later steps may turn the files into its labels."""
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
