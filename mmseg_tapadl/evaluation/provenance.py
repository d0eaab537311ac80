"""What a result records about its model, its training and its machine, so that it can be judged and repeated."""

import importlib
import platform
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mmengine import dist

from mmseg_tapadl import devices
from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.compat.installation import installed
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.masks import Masks
from mmseg_tapadl.models.cost import multiply_adds
from mmseg_tapadl.ops import backends

_LIBRARIES = ("mmseg_tapadl", "torch", "mmengine", "mmcv", "mmseg", "numpy", "cv2", "PIL")
_CORRUPTION_LIBRARIES = ("imagecorruptions-imaug", "scikit-image", "scipy", "numba")  # too slow to import for this
# In which role a model has seen scored images -> the key of their number in `training`.
_COUNTS = dict(
    labelled="labelled_photos", unlabelled="taught_photos", teacher="teacher_photos", calibration="calibration_photos"
)


def versions() -> dict[str, str]:
    found = {name: str(importlib.import_module(name).__version__) for name in _LIBRARIES}
    found |= {name: installed()[name] for name in _CORRUPTION_LIBRARIES}
    return dict(python=platform.python_version(), **found)


def arithmetic(predictor: Predictor) -> dict[str, str | None]:
    """The kind of device, and the precision, of which finished masks have none."""
    precision = devices.precision(predictor.device, predictor.dtype) if predictor.sees_pixels else None
    return dict(device=predictor.device.type, precision=precision)


def summary(predictor: Predictor) -> str:
    """The devices, the precision and the attention back end, for the first line of a log."""
    text = backends.summary(predictor.module, predictor.device, predictor.dtype, dist.get_world_size())
    return text if predictor.temperature == 1 else f"{text}, temperature {predictor.temperature:g}"


def model(predictor: Predictor, description: Mapping[str, Any], input_shape: list[int] | None) -> dict[str, Any]:
    """An entry's `model`."""
    if input_shape and predictor.windows:
        input_shape = [input_shape[0], *map(min, input_shape[1:], predictor.windows.size)]
    parameters, count = sum(parameter.numel() for parameter in predictor.parameters()), None
    if input_shape and parameters:
        with suppress(Exception):  # a model that branches on its data cannot be counted, and its scores still stand
            count = multiply_adds(predictor.module, input_shape)
    return dict(
        name=predictor.name,
        config=predictor.cfg and predictor.cfg.filename,
        checkpoint=predictor.source,
        weights_sha256=description["weights"],
        weight_set=predictor.trained.get("weight_set"),
        temperature=predictor.temperature,
        definition=description["config"].get("model"),
        preprocessor=description["config"].get("data_preprocessor"),
        windows=predictor.windows and [predictor.windows.size, predictor.windows.stride],
        masks=dict(tta=predictor.made_with_tta) if isinstance(predictor, Masks) else None,
        parameters=parameters or None,
        multiply_adds=count,
        input_shape=input_shape,
        device_name=devices.device_name(predictor.device),
        **arithmetic(predictor),
    )


def training(predictor: Predictor, benchmark: Benchmark) -> dict[str, Any]:
    """An entry's `training`: what the model's file says of its run, and how many of the scored images that has seen.

    Images that it was trained on as unlabelled data are refused, unless that was allowed.
    """
    found = {key: value for key, value in predictor.trained.items() if key not in ("weight_set", "chosen_on")}
    seen = predictor.seen(benchmark.image_files())
    allowed = benchmark.options.allow_test_photos or found.get("unlabelled", {}).get("allow_test_photos")
    if "unlabelled" in seen and not allowed:
        raise InputError(
            f"{predictor.name} was trained on {len(seen['unlabelled'])} of these images as unlabelled data, such as "
            f"{seen['unlabelled'][0]}. Score other images, or add --allow-test-photos, which marks the result."
        )
    if "photos" in (fit := predictor.fits.get(predictor.mode, {})):
        found["calibration"] = dict(fit, photos=len(fit["photos"]))
    if predictor.record.selection_sizes and "selection" not in seen:  # those are a sample, which --max-images may miss
        seen |= {role: [] for role in predictor.seen(benchmark.image_files(whole_split=True)) if role == "selection"}
    if not predictor.has_confidence:  # so it has no calibration error to flatter
        seen.pop("calibration", None)
    counts = {key: len(seen.get(role, ())) for role, key in _COUNTS.items()}
    return dict(found, **counts, chose_checkpoint="selection" in seen)
