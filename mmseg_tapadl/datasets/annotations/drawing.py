"""Turning one image's shapes into masks, pixel for pixel as COCO's and LabelMe's own tools do.

Each function takes the outlines and the image's size, and gives a `Patch` for each outline. So a shape costs time by
its own extent, and not by the image's. A shape that cannot be drawn raises a `ValueError` or the like.
"""

import base64
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as run_lengths

from mmseg_tapadl.datasets.images import MAX_PIXELS, MAX_SIDE

Size = tuple[int, int]  # width, height
MAX_OUTLINE = 4_000_000  # pixels. pycocotools takes 40 bytes for each, also outside the image
_LINE_WIDTH, _POINT_RADIUS = 10, 5  # as in LabelMe's own masks


class Patch(NamedTuple):
    """A boolean mask of part of an image, and where its first pixel lies."""

    left: int
    top: int
    mask: np.ndarray

    @property
    def box(self) -> tuple[slice, slice]:
        height, width = self.mask.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


_NOTHING = Patch(0, 0, np.zeros((0, 0), bool))


def draw_coco(outlines: Iterable[Any], size: Size) -> Iterator[Patch]:
    """An outline is an annotation's `segmentation`: a run-length mask, a polygon, or a list of polygons."""
    for outline in outlines:
        runs = _mask_runs(outline, size) if isinstance(outline, dict) else _polygon_runs(outline, size)
        yield _decode(runs, height=size[1])


def draw_labelme(outlines: Iterable[Any], size: Size) -> Iterator[Patch]:
    """An outline is a shape's `shape_type`, `points` and `mask`."""
    canvas = Image.new("L", size)  # Pillow rounds by a shape's position, so each is drawn in its place and then erased
    for kind, numbers, mask in outlines:
        reached = _paint(canvas, kind, _points(numbers), mask)
        if not len(reached):
            yield _NOTHING
            continue
        corners = np.array([reached.min(0) - _LINE_WIDTH, reached.max(0) + _LINE_WIDTH]).clip(0, size)
        left, top, right, bottom = corners.astype(int).ravel().tolist()
        if left == right or top == bottom:
            yield _NOTHING
            continue
        yield Patch(left, top, np.asarray(canvas.crop((left, top, right, bottom))) > 0)
        canvas.paste(0, (left, top, right, bottom))


def _points(numbers: Any) -> np.ndarray:
    """(count, 2) of x and y."""
    found = np.array(numbers, float).reshape(-1, 2)
    if not (np.abs(found) <= 2 * MAX_SIDE).all():
        raise ValueError("a point is no number, or lies far outside the image")
    return found


def _check_length(polygons: Sequence[np.ndarray]) -> None:
    length = sum(np.abs(corners - np.roll(corners, 1, axis=0)).max(axis=1).sum() for corners in polygons)
    if length > MAX_OUTLINE:
        raise ValueError(f"its outline is {length:,.0f} pixels long, and the limit is {MAX_OUTLINE:,}")


def _polygon_runs(outline: Any, size: Size) -> list[int]:
    parts = outline if outline and isinstance(outline[0], list) else [outline]
    # Fewer than three points enclose nothing, and pycocotools would take two for a box.
    polygons = [corners for corners in map(_points, parts) if len(corners) > 2]
    if not polygons:
        return []
    _check_length(polygons)
    encoded = run_lengths.frPyObjects([corners.ravel().tolist() for corners in polygons], size[1], size[0])
    return _decompress(run_lengths.merge(encoded)["counts"].decode())


def _mask_runs(outline: dict, size: Size) -> list[int]:
    width, height = size
    if list(outline["size"]) != [height, width]:
        raise ValueError(f"its mask is {outline['size'][1]} × {outline['size'][0]}, not {width} × {height}")
    counts = outline["counts"]
    runs = list(map(int, counts)) if isinstance(counts, list) else _decompress(counts)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("the `counts` of its mask do not add up to its size")
    return runs


def _decompress(counts: str) -> list[int]:
    """Compressed `counts`: signed numbers of five bits a letter, from the fourth on relative to the last but one."""
    runs: list[int] = []
    for number in re.findall("[P-o]{0,6}[0-O]", counts):
        value = sum(((ord(letter) - ord("0")) & 31) << (5 * place) for place, letter in enumerate(number))
        value -= (number[-1] >= "@") << (5 * len(number))
        runs.append(value + (runs[-2] if len(runs) > 2 else 0))
    return runs


def _decode(runs: Sequence[int], height: int) -> Patch:
    """The bounding box of a mask whose runs of zeros and ones take turns down the columns."""
    ones: np.ndarray = np.cumsum(runs[: len(runs) // 2 * 2], dtype=np.int64).reshape(-1, 2)
    ones = ones[ones[:, 0] < ones[:, 1]] - [0, 1]  # the first and the last pixel of each run
    if not len(ones):
        return _NOTHING
    columns, rows = np.divmod(ones, height)
    left, width = columns.min(), np.ptp(columns) + 1
    top = 0
    if (columns[:, 0] == columns[:, 1]).all():  # a run that wraps into the next column touches both edges
        top, height = rows.min(), np.ptp(rows) + 1
    edges = (columns - left) * height + rows - top + [0, 1]
    lengths = np.diff(edges.ravel(), prepend=0, append=width * height)
    return Patch(int(left), int(top), np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T)


def _paint(canvas: Image.Image, kind: str, corners: np.ndarray, mask: str) -> np.ndarray:
    """Draw a LabelMe shape. It returns points whose bounding box holds the shape, but for the width of a line."""
    pen, flat = ImageDraw.Draw(canvas), corners.ravel().tolist()
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        _check_length([corners])
        if len(corners) > 2:
            pen.polygon(flat, fill=1, outline=1)
    elif kind == "rectangle":
        pen.rectangle([*corners.min(0), *corners.max(0)], fill=1)
    elif kind in ("line", "linestrip"):
        _check_length([corners])
        pen.line(flat, fill=1, width=_LINE_WIDTH)
    elif kind in ("point", "points"):
        for centre in corners:
            pen.ellipse([*(centre - _POINT_RADIUS), *(centre + _POINT_RADIUS)], fill=1)
    elif kind == "circle":
        radius = math.dist(*corners)
        corners = np.array([corners[0] - radius, corners[0] + radius])
        pen.ellipse(corners.ravel().tolist(), fill=1)
    elif kind == "mask":
        inside, start = _embedded_mask(mask), corners.min(0).astype(int)
        canvas.paste(1, tuple(start.tolist()), inside)
        corners = np.array([start, start + inside.size])
    else:
        raise ValueError(f"its `shape_type` {kind!r} is unknown")
    return corners


def _embedded_mask(text: str) -> Image.Image:
    too_large = ValueError(f"its mask has more than the limit of {MAX_PIXELS:,} pixels")
    try:
        image = Image.open(io.BytesIO(base64.b64decode(text)))
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        return Image.fromarray(np.asarray(image.convert("L")) > 0)
    except Image.DecompressionBombError:
        raise too_large from None
    except (EOFError, SyntaxError) as error:  # two of Pillow's ways to report a damaged file
        raise ValueError(f"its mask is damaged: {error}") from None
