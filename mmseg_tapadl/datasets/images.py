"""Decoding photos and label images, in whatever mode a tool saved them."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmseg_tapadl.errors import InputError

IGNORE = 255
MAX_PIXELS = 8192 * 8192
PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def read_photo(path: str | Path) -> np.ndarray:
    """(H, W, 3) uint8 in **BGR** order, upright by its EXIF tag and without alpha, as MMSegmentation expects."""
    image = _open(path)
    if image.mode == "F":
        raise InputError(f"{path} holds floating-point pixels, whose range is unknown. Save it with 8 or 16 bits.")
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    return cv2.cvtColor(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), cv2.COLOR_RGB2BGR)


def read_label(path: str | Path, table: Mapping[int, int]) -> np.ndarray:
    """(H, W) uint8 classes. `table` maps each value that the file may hold to its class, or to `IGNORE`."""
    if re.search("(RGBA?|LA);16", str(getattr(_open(path, decode=False), "tile", ""))):  # Pillow drops the low byte
        raise InputError(f"{path} has several channels of 16 bits. Save the labels with one channel.")
    values = _stored_values(_open(path), table, path)
    if values.dtype != np.uint8:
        outside = (values < 0) | (values > 255) | (values != np.round(values))
        if outside.any():
            raise _bad_values(path, values[outside], table)
        values = values.astype(np.uint8)
    lookup, unknown = np.zeros(256, np.uint8), np.ones(256, np.uint8)
    lookup[list(table)] = list(table.values())
    unknown[list(table)] = 0
    bad = cv2.LUT(values, unknown)
    if bad.any():
        raise _bad_values(path, values[bad > 0], table)
    return cv2.LUT(values, lookup)


def photo_size(path: str | Path) -> tuple[int, int]:
    """(width, height) as stored, from the header alone."""
    return _open(path, decode=False).size


def file_hash(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def class_table(count: int) -> dict[int, int]:
    """The table for files that hold the classes themselves."""
    return {value: value for value in (*range(count), IGNORE)}


def _open(path: str | Path, decode: bool = True) -> Image.Image:
    too_large = f"{path} has more than the limit of {MAX_PIXELS:,} pixels (8192 × 8192). Shrink or tile it."
    try:
        with Image.open(path) as image:
            if image.width * image.height <= MAX_PIXELS:
                if decode:
                    image.load()
                    ImageOps.exif_transpose(image, in_place=True)
                return image
    except Image.DecompressionBombError:
        pass
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Restore it from the download.") from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's three ways to report a damaged file
        raise InputError(f"{path} cannot be read as an image ({error}). Replace it with a whole copy.") from None
    raise InputError(too_large)


def _stored_values(image: Image.Image, table: Mapping[int, int], path: str | Path) -> np.ndarray:
    if image.format == "JPEG":
        raise InputError(f"{path} is a JPEG, whose compression changes class numbers. Save the labels as PNG.")
    if image.mode == "1":
        return np.asarray(image.convert("L")) // 255
    values = np.asarray(image)
    if image.mode == "P":
        return _palette_values(values, np.array(image.getpalette(), np.uint8).reshape(-1, 3), table)
    if values.ndim == 2:
        return values
    if image.mode != "LA" and (values[..., :3] != values[..., :1]).any():
        raise InputError(f"{path} is a colour image. A label image must hold one class number per pixel.")
    return np.ascontiguousarray(values[..., 0])


def _palette_values(indices: np.ndarray, palette: np.ndarray, table: Mapping[int, int]) -> np.ndarray:
    """The indices, unless a PNG optimiser has moved a grey label image's values into its palette."""
    if (palette != palette[:, :1]).any():
        return indices
    greys = palette[:, 0].take(indices, mode="clip")
    used = set(np.unique(greys).tolist())
    black_and_white_mask = used <= {0, 255} and set(table) == {0, 1, IGNORE}
    return greys if used <= set(table) and not black_and_white_mask else indices


def _bad_values(path: str | Path, values: np.ndarray, table: Mapping[int, int]) -> InputError:
    found = ", ".join(str(value) for value in np.unique(values)[:8].tolist())
    allowed = f"0 to {max(set(table) - {IGNORE})}" + (f", and {IGNORE} for ignored pixels" if IGNORE in table else "")
    return InputError(
        f"{path} holds the label value {found}, but such a file may only hold {allowed}. "
        "Write the file again, or correct the classes in the config."
    )
