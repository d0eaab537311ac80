"""The `unlabelled` setting of a student's config, from `--teacher` and `--footage`."""

import os
from collections.abc import Sequence
from typing import Any

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import load
from mmseg_tapadl.pseudo_labels.footage import find_footage
from mmseg_tapadl.pseudo_labels.teacher import Labeller


def plan_distillation(teacher: str | None, footage: Sequence[str] | None, classes: Sequence[str]) -> dict[str, Any]:
    """The config's settings, which are none without the two flags. The teacher and the footage are checked now."""
    if not teacher and not footage:
        return {}
    if not teacher or not footage:
        raise InputError("--teacher labels the unlabelled images and videos of --footage. Give both, or neither.")
    find_footage(footage, "--footage")
    Labeller(load(teacher), classes, 0)  # refuses a teacher that lacks a class
    source, *places = (
        each if "://" in each else os.path.abspath(os.path.expanduser(each)) for each in (teacher, *footage)
    )
    return dict(unlabelled=dict(teacher=source, photos=places, max_images=2000, batch_size=4))
