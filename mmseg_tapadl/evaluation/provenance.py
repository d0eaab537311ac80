"""What a result records about its model and its machine, so that it can be judged and repeated."""

import importlib
import platform
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mmengine import dist

from mmseg_tapadl import devices
from mmseg_tapadl.compat.installation import installed
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.models.cost import multiply_adds
from mmseg_tapadl.ops import backends

_LIBRARIES = ("mmseg_tapadl", "torch", "mmengine", "mmcv", "mmseg", "numpy", "cv2", "PIL")
_CORRUPTION_LIBRARIES = ("imagecorruptions-imaug", "scikit-image", "scipy", "numba")  # too slow to import for this


def versions() -> dict[str, str]:
    found = {name: str(importlib.import_module(name).__version__) for name in _LIBRARIES}
    return dict(
        python=platform.python_version(), **found, **{name: installed()[name] for name in _CORRUPTION_LIBRARIES}
    )


def arithmetic(predictor: Predictor) -> dict[str, str]:
    return dict(device=predictor.device.type, precision=devices.precision(predictor.device, predictor.dtype))


def summary(predictor: Predictor) -> str:
    """The devices, the precision and the attention back end, for the first line of a log."""
    text = backends.summary(predictor.module, predictor.device, predictor.dtype, dist.get_world_size())
    return text + f", temperature {predictor.temperature:g}" * (predictor.temperature != 1)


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
        parameters=parameters or None,
        multiply_adds=count,
        input_shape=input_shape,
        device_name=devices.device_name(predictor.device),
        **arithmetic(predictor),
    )
