"""Corrupting one image as `imagecorruptions` does, the same way every time."""

import hashlib
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from mmseg_tapadl.errors import InputError, check_choice

if TYPE_CHECKING:
    from mmseg_tapadl.corruptions.fast import Source

# The 16 corruptions of Cityscapes-C, in the order of the published tables.
GROUPS = {
    "blur": ("motion_blur", "defocus_blur", "glass_blur", "gaussian_blur"),
    "noise": ("gaussian_noise", "impulse_noise", "shot_noise", "speckle_noise"),
    "digital": ("brightness", "contrast", "saturate", "jpeg_compression"),
    "weather": ("snow", "spatter", "fog", "frost"),
}
CORRUPTIONS = (*(name for names in GROUPS.values() for name in names), "zoom_blur", "elastic_transform", "pixelate")
SEVERITIES = (1, 2, 3, 4, 5)
CHANNEL_ORDERS = ("bgr", "rgb")
_SMALLEST_SIDE = 32
_last_source: list["Source"] = []
_last_result: list[tuple] = []


def corrupt(
    photo: np.ndarray, name: str | Path, corruption: str, severity: int, seed: int = 0, channel_order: str = "bgr"
) -> np.ndarray:
    """A corrupted copy of an (H, W, 3) uint8 image. Both are **BGR**, whatever `channel_order` says.

    The pixels depend on the last part of the path `name`, never on its folder. `channel_order` is what the library is
    handed: it expects RGB, but the published scores were taken with BGR. NumPy's random state is left as it was.
    Calls in a row for one image share work, so make an image's sets together.
    """
    from mmseg_tapadl.corruptions.fast import Source  # the library and Numba take a second to import

    check_set(corruption, severity)
    check_choice("channel_order", channel_order, CHANNEL_ORDERS)
    if photo.shape[2:] != (3,) or photo.dtype != np.uint8:
        raise InputError(f"{name} is {photo.shape} {photo.dtype}. Corruptions need (height, width, 3) uint8.")
    if min(photo.shape[:2]) < _SMALLEST_SIDE:
        raise InputError(f"{name} is {photo.shape[1]} × {photo.shape[0]}. Corruptions need at least 32 × 32 pixels.")
    handed = cv2.cvtColor(photo, cv2.COLOR_BGR2RGB) if channel_order == "rgb" else photo
    source = next((last for last in _last_source if np.array_equal(last.pixels, handed)), None)
    _last_source[:] = [source := source or Source(handed.copy())]
    own_seed, state = image_seed(seed, name, corruption, severity), np.random.get_state()
    np.random.seed(own_seed)
    try:
        corrupted = source.corrupted(corruption, severity, own_seed)
    finally:
        np.random.set_state(state)
    if channel_order == "rgb":
        return cv2.cvtColor(corrupted, cv2.COLOR_RGB2BGR)
    return np.require(corrupted, requirements=["C", "W"])  # some of the library's arrays are read-only


def corrupt_once(photo: np.ndarray, *args: Any, **kwargs: Any) -> np.ndarray:
    """`corrupt`, which keeps its last result for models that see the same image through different pipelines."""
    last = _last_result[0] if _last_result else None
    if last is None or last[0] != (args, kwargs) or not np.array_equal(last[1], photo):
        _last_result[:] = [last := ((args, kwargs), photo.copy(), corrupt(photo, *args, **kwargs))]
    return last[2].copy()


def image_seed(seed: int, name: str | Path, corruption: str, severity: float) -> int:
    """32 bits that are the same on every machine. Changing this changes every score."""
    file_name = unicodedata.normalize("NFC", Path(name).name)  # macOS stores accents as separate characters
    text = f"{seed}/{file_name}/{corruption}/{severity}"
    return int.from_bytes(hashlib.sha256(text.encode("utf-8", "surrogateescape")).digest()[:4], "big")


def check_set(corruption: str, severity: int) -> None:
    check_choice("corruption", corruption, CORRUPTIONS)
    check_severity(severity)


def check_severity(severity: int) -> None:
    if type(severity) in (float, bool) or severity not in SEVERITIES:  # 3.0 would be seeded unlike 3
        raise InputError(f"A severity is a whole number from 1 to 5, not {severity!r}.")
