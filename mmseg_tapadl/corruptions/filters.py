"""Filters that give the same float64 bits as those that `imagecorruptions` uses, in a fraction of the time.

Corruptions truncate to bytes, so the last bit of a sum can change a pixel. Each filter therefore keeps the order of
its original's operations. They yield strips of rows, which stay in the processor's cache.
"""

import math
from collections.abc import Iterator
from functools import cache

import numba
import numpy as np
from scipy import ndimage

Strips = Iterator[tuple[slice, np.ndarray]]
_STRIP_VALUES = 2**17
_CHUNK = 1024  # of sums that are kept in the first-level cache


def strips(shape: tuple[int, ...], fewest_rows: int = 1) -> list[slice]:
    rows = max(fewest_rows, _STRIP_VALUES // math.prod(shape[1:]))
    return [slice(top, min(top + rows, shape[0])) for top in range(0, shape[0], rows)]


def joined(parts: Strips) -> np.ndarray:
    return np.concatenate([part for _, part in parts])


def gaussian(image: np.ndarray, sigma: float) -> Strips:
    """Blur (H, W, C) along its first two axes, repeating the edges. Bytes are divided by 255 first."""
    radius = int(4 * sigma + 0.5)
    impulse = np.eye(1, 2 * radius + 1, radius)[0]
    weights = ndimage.gaussian_filter1d(impulse, sigma, mode="constant")
    distances = np.array([0, *range(radius, 0, -1)])  # SciPy adds the centre, and then pairs from the outside in
    weights = weights[radius + distances] / np.where(distances, 1, 2)
    padded = np.pad(image, [(radius, radius), (radius, radius), (0, 0)], "edge")
    for rows in strips(image.shape, 2 * radius):
        block = padded[rows.start : rows.stop + 2 * radius]
        values = (block / 255 if block.dtype == np.uint8 else block).ravel()
        for step in padded[0].size, image.shape[2]:
            values = _sums(values, (radius - distances) * step, (radius + distances) * step, weights)
        yield rows, _rows_of(values, padded, image.shape[1])


def motion(image: np.ndarray, radius: int, sigma: float, angle: float) -> Strips:
    """Smear (H, W, C) along a line from each pixel, with weights that fall off as a Gaussian. Edges repeat."""
    steps = np.arange(2 * radius + 1)
    weights = np.exp(-(steps**2) / (2 * sigma**2)) / (np.sqrt(2 * np.pi) * sigma)
    direction = len(steps) * np.array([np.sin(np.deg2rad(angle)), np.cos(np.deg2rad(angle))])
    shifts = np.ceil(steps[:, None] * direction / math.hypot(*direction) - 0.5).astype(int)
    inside = (np.abs(shifts) < image.shape[:2]).all(1)
    weights, shifts = (weights / weights.sum())[inside], shifts[inside]
    before, after = -shifts.min(0), shifts.max(0)
    padded = np.pad(image, [*zip(before, after, strict=True), (0, 0)], "edge")
    offsets = (shifts + before) @ (padded[0].size, image.shape[2])
    for rows in strips(image.shape, 2 * radius):
        values = padded[rows.start : rows.stop + before[0] + after[0]].astype(np.float64).ravel()
        yield rows, _rows_of(_sums(values, offsets, offsets, weights / 2), padded, image.shape[1])


def zoom(image: np.ndarray, factor: float) -> Strips:
    """Enlarge the middle of (H, W, C) bilinearly, to at least the size of the whole."""
    (down, row_weights), (across, column_weights) = (_neighbours(side, factor) for side in image.shape[:2])
    channels = image.shape[2]
    across = (across[..., None] * channels + np.arange(channels)).reshape(2, -1)
    column_weights, image = column_weights.repeat(channels, 1), image.reshape(len(image), -1)
    for rows in strips((down.shape[1], 4 * across.shape[1])):
        total = np.zeros((rows.stop - rows.start, across.shape[1]))
        for i in range(2):
            weighted = image[down[i, rows]] * row_weights[i, rows, None]
            for j in range(2):
                total += weighted.take(across[j], 1) * column_weights[j]
        yield rows, total.reshape(len(total), -1, channels)


@cache
def rounds_as_scipy() -> bool:
    """False where SciPy was compiled to fuse multiplications with additions, as is usual on ARM."""
    values = np.random.default_rng(0).random((12, 12, 1))
    same_blur = np.array_equal(joined(gaussian(values, 1)), ndimage.gaussian_filter(values, (1, 1, 0), mode="nearest"))
    return same_blur and np.array_equal(joined(zoom(values, 2)), ndimage.zoom(values[3:9, 3:9], (2, 2, 1), order=1))


def _neighbours(side: int, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis of `zoom`, the two sources of each result, and their weights. Both are (2, results)."""
    kept = math.ceil(side / factor)
    results = round(kept * factor)
    places = np.arange(results) * ((kept - 1) / (results - 1))
    first = places.astype(int)
    weight = 1 - (places - first)
    inside = places <= kept - 1  # rounding can put the last place outside, where SciPy gives 0
    sources = np.minimum([first, first + 1], kept - 1) + (side - kept) // 2
    return sources, np.array([weight, 1 - weight]) * inside


def _rows_of(values: np.ndarray, padded: np.ndarray, width: int) -> np.ndarray:
    """Sums over a flattened block as (rows, width, C), without those that began in the padding of a row."""
    windows = np.lib.stride_tricks.sliding_window_view(values, width * padded.shape[2])
    return windows[:: padded[0].size].reshape(-1, width, padded.shape[2])


@numba.njit
def _sums(values: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each i, the sum over k of (values[i + first[k]] + values[i + second[k]]) * weights[k], in that order.

    A single term is its own pair at half the weight, which is exact.
    """
    result = np.zeros(len(values) - second.max())
    for start in range(0, len(result), _CHUNK):
        total = result[start : start + _CHUNK]
        for k in range(len(weights)):
            a, b, weight = values[start + first[k] :], values[start + second[k] :], weights[k]
            for i in range(len(total)):
                total[i] += (a[i] + b[i]) * weight
    return result
