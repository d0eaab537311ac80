"""Fitted temperatures. They lie in a file beside the model's, which is never changed."""

import math
import re
import sys
from numbers import Real
from pathlib import Path
from typing import Any

import safetensors
from mmengine import dist

from mmseg_tapadl.checkpoints.record import check_fits
from mmseg_tapadl.checkpoints.sources import local_file
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import locked, versioned_json, write_json
from mmseg_tapadl.inference.predictor import Predictor
from mmseg_tapadl.outputs import HIDDEN

VERSION = 1
_CHECKPOINT = re.compile(r"(best_.*_)?(iter|epoch)_\d.*")
Fits = dict[str, dict[str, Any]]  # by the weights' hash, as a checkpoint may hold two sets: a Predictor's `fits`


def with_temperature(model: Predictor, temperature: float) -> Predictor:
    """The model with this temperature in place of any fitted one."""
    if not isinstance(temperature, Real) or not 0 < float(temperature) < math.inf:
        raise InputError(f"A temperature must be a number above 0, not {temperature!r}.")
    if temperature != 1 and not (model.has_confidence and model.segments):
        raise InputError(f"A temperature is for segmentors that give probabilities, and {model.name} does not.")
    return model.using(fits={mode: dict(temperature=float(temperature)) for mode in ("plain", "tta")})


def calibrated(model: Predictor) -> Predictor:
    """The model with the temperatures that were fitted for its weights, if there are any.

    The fits of a training folder serve all its checkpoints, as a best one has the weights of a regular one.
    """
    if not model.source:
        return model
    file, own = model_file(model), fits_file(model)
    in_training_folder = (file.parent / "training.json").exists() or _CHECKPOINT.fullmatch(file.name)
    paths = sorted(file.parent.glob("*.pth.calibration.json")) if in_training_folder and file.suffix == ".pth" else []
    paths = [path for path in paths if path != own] + ([own] if own.exists() else [])  # the last one wins
    sources = [_exported_by_format_1(file), *map(read_fits, paths)]
    if not any(sources):
        return model
    weights = model.describe()["weights"]
    found = {mode: fit for fits in sources for mode, fit in fits.get(weights, {}).items()}
    if not found and dist.is_main_process():
        print(
            f"The temperature in {paths[-1] if paths else file} was fitted for other weights, so it is not applied to "
            f"{file.name}. Run `mmseg-tapadl calibrate` on that file.",
            file=sys.stderr,
        )
    return model.using(fits=model.fits | found)


def model_file(model: Predictor) -> Path:
    source = model.source or ""
    return local_file(source) if "://" in source else Path(source.rpartition(":")[0] if ".py:" in source else source)


def fits_file(model: Predictor) -> Path:
    return Path(f"{model_file(model)}.calibration.json")


def store(path: Path, weights: str, mode: str, fit: dict[str, Any]) -> None:
    with locked(path.parent / HIDDEN / "calibration.lock"):
        fits = read_fits(path)
        write_json(path, dict(version=VERSION, fits=fits | {weights: fits.get(weights, {}) | {mode: fit}}))


def read_fits(path: Path, text: str | None = None) -> Fits:
    """The fits in a calibration file, if it exists, or in a `text` that `path` embeds."""
    if not path.exists():
        return {}
    with versioned_json(path, VERSION, "Remove it, and run `mmseg-tapadl calibrate` again.", text) as content:
        for modes in content["fits"].values():
            check_fits(modes)
        return content["fits"]


def _exported_by_format_1(file: Path) -> Fits:
    if file.suffix.lower() != ".safetensors":
        return {}
    with safetensors.safe_open(file, "pt") as content:
        text = (content.metadata() or {}).get("calibration")
    return read_fits(file, text) if text else {}
