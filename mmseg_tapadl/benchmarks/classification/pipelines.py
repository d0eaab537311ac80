"""Telling a test pipeline's steps apart."""

import re
from collections.abc import Sequence
from typing import Any

from mmseg_tapadl.config import type_name

_LOADING = re.compile("^Load")
_GEOMETRY = re.compile("Resize|Crop|^Pad$")


def without_geometry(pipeline: Sequence) -> list:
    """For files that already have their final size. Any normalising step stays."""
    return [step for step in pipeline if not _GEOMETRY.search(_name(step))]


def after_loading(pipeline: Sequence) -> int:
    """The number of steps up to the last that loads."""
    return _through(pipeline, _LOADING)


def after_geometry(pipeline: Sequence) -> int:
    """The number of steps until the image is loaded and has its final size."""
    return max(after_loading(pipeline), _through(pipeline, _GEOMETRY))


def _through(pipeline: Sequence, pattern: re.Pattern) -> int:
    return max((count for count, step in enumerate(pipeline, 1) if pattern.search(_name(step))), default=0)


def _name(step: Any) -> str:
    return type_name(step).rpartition("/")[2]  # MMPretrain has torchvision's steps as "torchvision/Resize"
