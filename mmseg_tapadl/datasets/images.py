"""Decoding image files, in whatever mode a tool saved them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmseg_tapadl.errors import InputError, optional

IGNORE = 255
MAX_PIXELS = 8192 * 8192
MAX_SIDE = 32_000  # OpenCV indexes some images with 16 bits
MAX_RATIO = 256  # a thinner image has no row left after a pipeline's resize
_HEIF_SUFFIXES = (".heic", ".heif")
PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", *_HEIF_SUFFIXES)
MASK_SUFFIXES = (*PHOTO_SUFFIXES, ".gif", ".pbm", ".pgm", ".ppm", ".tga")


def read_photo(path: str | Path, bit_depth: int | None = None) -> np.ndarray:
    """(H, W, 3) uint8 in **BGR** order, upright by its EXIF tag and without alpha, as MMSegmentation expects.

    `bit_depth` says how many bits of a 16-bit file hold data.
    """
    with opened(path) as image:
        if not has_deep_channels(image):
            return cv2.cvtColor(photo_pixels(image, path, bit_depth), cv2.COLOR_RGB2BGR)
        image.load()  # which names a file's damage, where OpenCV gives None
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise InputError(f"{path} is a kind of 16-bit image that cannot be read. Save it as an RGB PNG.")
    return eight_bits(pixels, path, bit_depth)


def photo_pixels(image: Image.Image, name: str | Path, bit_depth: int | None = None) -> np.ndarray:
    """A Pillow image as (H, W, 3) uint8 in **RGB** order, upright and without alpha. The image is not changed."""
    check_size(*image.size, name)
    if image.mode == "F":
        raise InputError(f"{name} holds floating-point pixels, whose range is unknown. Save it with 8 or 16 bits.")
    image = upright(image)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray(eight_bits(np.asarray(image), name, bit_depth))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def eight_bits(pixels: np.ndarray, name: str | Path, bit_depth: int | None = None) -> np.ndarray:
    """The top 8 of the `bit_depth` bits in use. A camera's 10 to 14 bits cannot be told from a dark 16-bit image."""
    check_bit_depth(bit_depth)
    brightest, depth = int(pixels.max()), bit_depth or 16
    if pixels.min() < 0 or brightest >> depth:
        raise InputError(f"{name} holds values from {pixels.min()} to {brightest}, which do not fit {depth} bits.")
    if bit_depth is None and 0 < brightest < 2**14:
        raise InputError(
            f"{name} is a 16-bit image, but no value is above {brightest}, so it would be nearly black. Say how many "
            "bits hold data: `bit_depth=12`, for example, in the data set's config or in `segment`, or --bit-depth 12 "
            "for `predict`. Give 16 if the image really is that dark."
        )
    return (pixels >> (depth - 8)).astype(np.uint8)


def check_bit_depth(bit_depth: int | None) -> None:
    if bit_depth is not None and (not isinstance(bit_depth, int) or not 8 <= bit_depth <= 16):
        raise InputError(f"`bit_depth` must be a whole number from 8 to 16, not {bit_depth!r}.")


def check_size(width: int, height: int, name: str | Path) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(name)
    if max(width, height) > min(MAX_SIDE, MAX_RATIO * min(width, height)):
        raise InputError(
            f"{name} is {width} × {height}. A side may have at most {MAX_SIDE:,} pixels, and at most {MAX_RATIO} "
            "times as many as the other. Cut it into pieces."
        )


def photo_size(path: str | Path) -> tuple[int, int]:
    """(width, height) when upright, from the header alone."""
    with opened(path) as image:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # a PNG's own method would decode it
        turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow gives a TIFF's size upright
        return (image.height, image.width) if turned else image.size


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """An image that is not decoded yet. Damage that shows within the block becomes an `InputError`."""
    if Path(path).suffix.lower() in _HEIF_SUFFIXES:
        optional("pillow_heif", "pillow-heif", f"Reading {path}").register_heif_opener()
    try:
        with open(path, "rb") as file, Image.open(file) as image:  # given a path, Pillow scrambles a turned TIFF
            check_size(*image.size, path)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Restore it from the download.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:  # Pillow's ways to report a damaged file
        reason = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(f"{path} cannot be read as an image ({reason}). Replace it with a whole copy.") from None


def upright(image: Image.Image) -> Image.Image:
    image.load()
    return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)


def has_deep_channels(image: Image.Image) -> bool:
    """Whether a file that is not decoded yet has several channels of 16 bits, of which Pillow drops the low byte."""
    return bool(re.search("(RGB[AX]?|LA);16[BLN]", str(getattr(image, "tile", ""))))


def _too_large(name: str | Path) -> InputError:
    return InputError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels (8192 × 8192). Shrink or tile it.")
