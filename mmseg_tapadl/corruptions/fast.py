"""Faster forms of the costly corruptions of `imagecorruptions`. Every byte is equal to the library's.

They draw the same random numbers in the same order, and keep each operation's type and order. The constants by
severity are those of ImageNet-C, as the library has them. The first channel is taken for red.
"""

from collections.abc import Callable
from functools import cached_property, partial

import cv2
import imagecorruptions
import numba
import numpy as np
from imagecorruptions.corruptions import disk, plasma_fractal
from scipy import ndimage
from skimage.color import rgb2hsv

from mmseg_tapadl.corruptions import filters
from mmseg_tapadl.corruptions.filters import Strips, joined

_OWN_GENERATOR = ("impulse_noise", "glass_blur")  # these two do not draw from NumPy's global one
_SECTOR_TERMS = np.array([[0, 1, 2], [3, 0, 2], [2, 0, 1], [2, 3, 0], [1, 2, 0], [0, 2, 3]])  # see `_from_hsv`


class Source:
    """An (H, W, 3) uint8 image, with the work that its corrupted sets share."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels

    def corrupted(self, corruption: str, severity: int, seed: int) -> np.ndarray:
        """The caller seeds NumPy's global generator with `seed`."""
        own_seed = dict(seed=seed) if corruption in _OWN_GENERATOR else {}
        if corruption in _PLAIN or (corruption in _FILTERED and filters.rounds_as_scipy()):
            return (_PLAIN | _FILTERED)[corruption](self, severity - 1, **own_seed)
        return imagecorruptions.corrupt(self.pixels, severity, corruption, **own_seed)

    @cached_property
    def colours(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct colours as (3, N) hue, saturation and value, and the (H, W) index of each pixel's."""
        distinct, index = np.unique(_packed(self.pixels), return_inverse=True)
        hsv = rgb2hsv(_unpacked(distinct[None]) / 255)[0]
        return np.ascontiguousarray(hsv.T), index.reshape(self.pixels.shape[:2])

    @cached_property
    def mean(self) -> np.ndarray:
        """Of each channel, from 0 to 1."""
        return (self.pixels / 255).mean((0, 1))

    def strips(self, dtype: type = np.float64) -> Strips:
        """The pixels from 0 to 1."""
        return ((rows, np.divide(self.pixels[rows], 255, dtype=dtype)) for rows in filters.strips(self.pixels.shape))


def _noise(corruption: str, source: Source, index: int) -> np.ndarray:
    """The library draws in the order of the pixels, so it can be handed one strip after another."""
    function = imagecorruptions.corruption_dict[corruption]
    parts = (function(source.pixels[rows], index + 1) for rows in filters.strips(source.pixels.shape))
    return np.concatenate([part.astype(np.uint8) for part in parts])


def _contrast(source: Source, index: int) -> np.ndarray:
    kept = (0.4, 0.3, 0.2, 0.1, 0.05)[index]
    table = (np.arange(256)[:, None, None] / 255 - source.mean) * kept + source.mean
    return cv2.LUT(source.pixels, _bytes(table))


def _brightness(source: Source, index: int) -> np.ndarray:
    (hue, saturation, value), pixels = source.colours
    return _from_hsv(hue, saturation, (value + (0.1, 0.2, 0.3, 0.4, 0.5)[index]).clip(0, 1)).take(pixels, 0)


def _saturate(source: Source, index: int) -> np.ndarray:
    factor, offset = [(0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2)][index]
    (hue, saturation, value), pixels = source.colours
    return _from_hsv(hue, (saturation * factor + offset).clip(0, 1), value).take(pixels, 0)


def _from_hsv(hue: np.ndarray, saturation: np.ndarray, value: np.ndarray) -> np.ndarray:
    """(N, 3) bytes. In each sixth of the hues, a channel is at the top, rising, at the bottom or falling."""
    fraction, sector = np.modf(hue * 6)
    terms = [value, *(value * (1 - share * saturation) for share in (1 - fraction, 1, fraction))]
    return np.take_along_axis(np.stack([_bytes(term) for term in terms], 1), _SECTOR_TERMS[sector.astype(int) % 6], 1)


def _fog(source: Source, index: int) -> np.ndarray:
    density, decay = [(1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4)][index]
    height, width = source.pixels.shape[:2]
    cloud = plasma_fractal(1 << (max(height, width) - 1).bit_length(), decay)[:height, :width]
    peak = source.pixels.max() / 255
    parts = ((part + _grey(density * cloud[rows])) * peak / (peak + density) for rows, part in source.strips())
    return np.concatenate([_bytes(part) for part in parts])


def _defocus_blur(source: Source, index: int) -> np.ndarray:
    kernel = disk(*[(3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)][index])
    return cv2.merge([_bytes(cv2.filter2D(plane / 255, -1, kernel)) for plane in cv2.split(source.pixels)])


def _gaussian_blur(source: Source, index: int) -> np.ndarray:
    return _blurred(source.pixels, (1, 2, 3, 4, 6)[index])


def _glass_blur(source: Source, index: int, seed: int) -> np.ndarray:
    sigma, reach, rounds = [(0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)][index]
    pixels, generator = _packed(_blurred(source.pixels, sigma)), np.random.RandomState(seed)
    height, width = pixels.shape
    for _ in range(rounds):
        for row in range(height - reach, reach, -1):
            _scatter(pixels, row, reach, generator.randint(-reach, reach, (width - 2 * reach, 2), np.int32))
    return _blurred(_unpacked(pixels), sigma)


@numba.njit
def _scatter(pixels: np.ndarray, row: int, reach: int, offsets: np.ndarray) -> None:
    """From right to left, each pixel becomes a copy of a neighbour. The library means to swap them, but copies."""
    for number in range(len(offsets)):
        column = pixels.shape[1] - reach - number
        pixels[row, column] = pixels[row + offsets[number, 1], column + offsets[number, 0]]


def _motion_blur(source: Source, index: int) -> np.ndarray:
    radius, sigma = [(10, 3), (15, 5), (15, 8), (15, 12), (20, 15)][index]
    parts = filters.motion(source.pixels, radius, sigma, np.random.uniform(-45, 45))
    return np.concatenate([part.astype(np.uint8) for _, part in parts])


def _zoom_blur(source: Source, index: int) -> np.ndarray:
    factors = np.arange(1, *[(1.11, 0.01), (1.16, 0.01), (1.21, 0.02), (1.26, 0.02), (1.31, 0.03)][index])
    image = (source.pixels / 255).astype(np.float32)
    total = np.zeros_like(image)
    for factor in factors:
        for rows, part in filters.zoom(image, factor):
            total[rows] += part[: len(total[rows]), : total.shape[1]].astype(np.float32)
    return _bytes((image + total) / (len(factors) + 1))


def _snow(source: Source, index: int) -> np.ndarray:
    mean, size, threshold, radius, sigma, kept = [
        (0.1, 3, 0.5, 10, 4, 0.8),
        (0.2, 2, 0.5, 12, 4, 0.7),
        (0.55, 4, 0.9, 12, 8, 0.7),
        (0.55, 4.5, 0.85, 12, 8, 0.65),
        (0.55, 2.5, 0.85, 12, 12, 0.55),
    ][index]
    height, width = source.pixels.shape[:2]
    zoomed = filters.zoom(np.random.normal(mean, 0.3, (height, width, 1)), size)
    flakes = np.concatenate([np.minimum(part, 1) * (part >= threshold) for _, part in zoomed])
    streaks = filters.motion(flakes, radius, sigma, np.random.uniform(-135, -45))
    snow = np.concatenate([np.rint(part * 255).astype(np.uint8) for _, part in streaks])[:height, :width, 0]
    upside_down, parts = snow[::-1, ::-1], []
    for rows, part in source.strips(np.float32):
        pale = kept * part + (1 - kept) * np.maximum(part, _grey(cv2.cvtColor(part, cv2.COLOR_RGB2GRAY) * 1.5 + 0.5))
        parts.append(_bytes(pale + _grey(snow[rows]) / 255 + _grey(upside_down[rows]) / 255))
    return np.concatenate(parts)


def _spatter(source: Source, index: int) -> np.ndarray:
    mean, spread, sigma, threshold = [
        (0.65, 0.3, 4, 0.69),
        (0.65, 0.3, 3, 0.68),
        (0.65, 0.3, 2, 0.68),
        (0.65, 0.3, 1, 0.65),
        (0.67, 0.4, 1, 0.65),
    ][index]
    liquid = joined(filters.gaussian(np.random.normal(mean, spread, (*source.pixels.shape[:2], 1)), sigma))[..., 0]
    if index < 3:
        water = _drops((liquid * (liquid >= threshold) * 255).astype(np.uint8)) * (0.6, 0.6, 0.5)[index]
        colours = np.array([175 / 255, 238 / 255, 238 / 255], np.float32)
        parts = (part + cv2.merge([water[rows] * each for each in colours]) for rows, part in source.strips(np.float32))
    else:
        mud = ndimage.gaussian_filter((liquid > threshold).astype(np.float32), 1.5, mode="nearest")
        mud *= mud >= 0.8
        parts = (
            part * _grey(1 - mud[rows]) + cv2.merge([mud[rows].astype(float) * (each / 255) for each in (63, 42, 20)])
            for rows, part in source.strips(np.float32)
        )
    return np.concatenate([_bytes(part) for part in parts])


def _drops(depth: np.ndarray) -> np.ndarray:
    """From the water's depth in bytes, its float32 brightness up to 1, embossed by the distance to a drop's edge."""
    distance = np.minimum(cv2.distanceTransform(cv2.bitwise_not(cv2.Canny(depth, 50, 150)), cv2.DIST_L2, 5), 20)
    relief = cv2.equalizeHist(cv2.blur(distance, (3, 3)).astype(np.uint8))
    relief = cv2.filter2D(relief, cv2.CV_8U, np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]]))
    shine = np.multiply(depth, cv2.blur(relief, (3, 3)), dtype=np.float32)
    return shine / shine.max()


def _blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return np.concatenate([_bytes(part) for _, part in filters.gaussian(pixels, sigma)])


def _bytes(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, truncated."""
    clipped = values.clip(0, 1)
    return np.multiply(clipped, 255, out=clipped).astype(np.uint8)


def _grey(plane: np.ndarray) -> np.ndarray:
    """(H, W) -> (H, W, 3). NumPy broadcasts slowly along so short an axis."""
    return cv2.merge([plane] * 3)


def _packed(pixels: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8 -> (H, W) uint32."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view(np.uint32)[..., 0]


def _unpacked(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB)


_PLAIN: dict[str, Callable[..., np.ndarray]] = dict(
    {name: partial(_noise, name) for name in ("gaussian_noise", "shot_noise", "speckle_noise")},
    contrast=_contrast,
    brightness=_brightness,
    saturate=_saturate,
    fog=_fog,
    defocus_blur=_defocus_blur,
    motion_blur=_motion_blur,
)
_FILTERED: dict[str, Callable[..., np.ndarray]] = dict(
    gaussian_blur=_gaussian_blur, glass_blur=_glass_blur, zoom_blur=_zoom_blur, snow=_snow, spatter=_spatter
)
