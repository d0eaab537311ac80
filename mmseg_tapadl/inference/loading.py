"""From files to a Predictor."""

import importlib.util
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmseg_tapadl.checkpoints import ModelRecord
from mmseg_tapadl.checkpoints.sources import local_file
from mmseg_tapadl.checks import check_config
from mmseg_tapadl.compat.noise import quiet
from mmseg_tapadl.config import is_classification, load_config
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.datasets.images import check_bit_depth
from mmseg_tapadl.datasets.search import matches
from mmseg_tapadl.description import code_hashes, digest
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.classes import dataset_classes
from mmseg_tapadl.inference.masks import Masks, mask_files
from mmseg_tapadl.inference.onnx import Onnx
from mmseg_tapadl.inference.openmmlab import Configured, wrap
from mmseg_tapadl.inference.predictor import Predictor
from mmseg_tapadl.inference.temperature import calibrated, with_temperature
from mmseg_tapadl.models import load_model
from mmseg_tapadl.models.recorded import require_same_classes, require_same_model

_OF_A_MODEL = ("*.pth", "*.safetensors", "*.bin", "training.json")  # a folder with any of these is not one of masks


@quiet()
def load(
    config: str | Path | Config | None,
    checkpoint: str | Path | None = None,
    device: str | torch.device = "cpu",
    *,
    tta: bool = False,
    amp: bool | str = False,
    compile: bool = False,
    temperature: float | None = None,
    bit_depth: int | None = None,
    weights: str | None = None,
    accept_changes: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Predictor:
    """A model with its weights: `load(config, checkpoint)`, or `load(checkpoint)` where that holds its config.

    Args:
        config: a file, the name of a shipped config or a `Config`.
        checkpoint: a file, an address or a training folder. It may also be an exported `.onnx` file, a folder of
            predicted masks, or `my_model.py:build`, a function in your own file that returns a `Predictor`.
        device: where the model runs.
        tta: average the probabilities over the views of the config's `tta_pipeline`.
        amp: run the network in mixed precision: True, "float16" or "bfloat16".
        compile: run the network through `torch.compile`.
        temperature: in place of the one that `calibrate` has saved. 1 is none.
        bit_depth: how many bits of a 16-bit image hold data, in place of the config's.
        weights: "plain" or "averaged", of a checkpoint that holds both sets.
        accept_changes: go on although the config's normalisation, network or classes differ from those in training.
        options: overrides of the config, as `--cfg-options` gives them.
    """
    if checkpoint is None:
        if not isinstance(config, str | Path) or Path(config).suffix == ".py":
            raise InputError("A config holds no weights. Name a checkpoint or a training folder too.")
        checkpoint, config = config, None
    assert checkpoint is not None
    cfg = None if config is None else load_config(config, options)
    if cfg is not None:
        check_config(cfg)
    if (model := _without_checkpoint(Path(checkpoint).expanduser(), cfg)) is None:
        own_options = options if cfg is None else None
        bare = load_model(cfg, checkpoint, device, weights=weights, accept_changes=True, options=own_options)
        check_config(bare.cfg)
        model = wrap(bare, bare.cfg)
        model.source = str(checkpoint if "://" in str(checkpoint) else local_file(checkpoint))
        model.name = _name_of(Path(checkpoint).expanduser().resolve())
    elif weights or (options and cfg is None):
        raise InputError(f"{'--weights' if weights else '--cfg-options'} does not apply to {checkpoint}. Drop it.")
    if model.cfg is not None and not accept_changes and not _is_function(checkpoint):
        _require_same(model.record, model.cfg, checkpoint)
    if bit_depth is not None:
        check_bit_depth(bit_depth)
        model = model.using(bit_depth=bit_depth)
    model = calibrated(model) if temperature is None else with_temperature(model, temperature)
    return model.to(device).using(tta=tta or model.tta, amp=amp or model.amp, compiled=compile or model.compiled)


def default_folder(model: Predictor) -> Path:
    """Where a model's results go by default: with those of its config's training, if that was named."""
    named = isinstance(model, Configured) and model.cfg.filename
    return Path("work_dirs", Path(named).stem if named else model.name)


def cacheable(model: Predictor) -> Predictor:
    """Mark a model that goes straight from `load` to being scored, so that its finished sets can be trusted."""
    return model.using(cacheable=not _is_function(model.source or ""))


def _name_of(path: Path) -> str:
    """That of a folder or a file. A checkpoint that is only named after its step goes by its folder."""
    if re.fullmatch(r"(epoch_\d+_)?(iter|epoch)_\d+\.pth", path.name):
        return path.parent.name
    return path.name.removesuffix(".pth").removesuffix(".safetensors")


def _require_same(record: ModelRecord, cfg: Config, source: str | Path) -> None:
    """The check of a model's record against the config under which it is to run, whatever form the model has."""
    require_same_model(record, cfg, source)
    if not is_classification(cfg):  # a classifier's classes are known only with its data
        require_same_classes(record, dataset_classes(next(leaves(dataset_to_score(cfg))))[0], source)


def _is_function(source: str | Path) -> bool:
    return str(source).rpartition(":")[0].endswith(".py")


def _without_checkpoint(path: Path, cfg: Config | None) -> Predictor | None:
    """The Predictor of a user's function, an ONNX file or a folder of masks, or None for anything else."""
    if _is_function(path):
        return _call(*str(path).rsplit(":", 1))
    if path.suffix.lower() == ".onnx":
        return Onnx(path, cfg)
    if not path.is_dir() or any(matches(path, each) for each in _OF_A_MODEL) or not mask_files(path):
        return None
    return Masks(path, lambda: "cityscapes" if cfg is None else dataset_classes(next(leaves(dataset_to_score(cfg))))[0])


def _call(file: str, function: str) -> Predictor:
    """The Predictor that a user's function returns. Its file may import its neighbours, as when Python runs it."""
    sys.path.insert(0, str(Path(file).resolve().parent))
    spec: Any = importlib.util.spec_from_file_location(f"_{Path(file).stem}_for_mmseg_tapadl", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        model = getattr(module, function)()
    except InputError:
        raise
    except Exception as error:  # it is the user's own Python, and can raise anything
        raise InputError(f"{function}() of {file} cannot be called: {type(error).__name__}: {error}") from error
    if not isinstance(model, Predictor):
        raise InputError(
            f"{function}() of {file} returns a {type(model).__name__}. "
            "Return mmseg_tapadl.Predictor(module, classes=..., mean=..., std=...)."
        )
    code = digest([function, *code_hashes(dict(custom_imports=dict(imports=spec.name))).values()])
    return model.using(name=Path(file).stem, source=f"{file}:{function}", function_hash=code)
