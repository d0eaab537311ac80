"""Finding copies and neighbouring frames by their thumbnails.

A thumbnail is a unit vector, and the similarity of two is their dot product. It holds the local contrast of the
logarithm of an image's brightness and, more coarsely, of its colours. So exposure does not change it, and two images
are not similar merely because both are dark or have a bright sky. A frame in which the camera has moved on by more than
a few percent is not found.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from tqdm import tqdm

from mmseg_tapadl.datasets.images import has_deep_channels, opened, photo_pixels, read_photo
from mmseg_tapadl.devices import cores

NEIGHBOUR = 0.6  # unrelated street scenes, by day or by night, stay below this similarity
COPY = 0.97  # an image that was resized or compressed again stays above this one
_SIDE = 24
_LENGTH = _SIDE**2 + 2 * (_SIDE // 2) ** 2
_DETAIL = 512  # the side up to which a copy is confirmed
_BLOCK = 2**23  # similarities that are held at once


def thumbnail(image: str | Path | np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """(864,) float32, of a file or of an (H, W, 3) uint8 RGB array. That of a blank image is zero."""
    pixels = image if isinstance(image, np.ndarray) else _decoded(image, bit_depth, 16 * _SIDE)
    light = np.log(_shrunk(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), _SIDE) + 8)  # 8 damps the noise in black
    red, green, blue = np.log(_shrunk(pixels, _SIDE // 2) + 8).transpose(2, 0, 1)
    grids = [(light, 2), (red - blue, 1), (green - (red + blue) / 2, 1)]
    contrast = np.concatenate([(grid - cv2.GaussianBlur(grid, (0, 0), blur)).ravel() for grid, blur in grids])
    length = np.linalg.norm(contrast)
    return contrast / length if length > 0.01 else np.zeros_like(contrast)


def thumbnails(paths: Sequence[str | Path], bit_depth: int | None = None) -> np.ndarray:
    """(files, 864), read on several threads."""
    found = np.empty((len(paths), _LENGTH), np.float32)
    with ThreadPoolExecutor(min(8, cores())) as pool:
        made = pool.map(partial(thumbnail, bit_depth=bit_depth), paths)
        for index, each in enumerate(tqdm(made, "comparing images", len(paths), leave=False, mininterval=2, delay=2)):
            found[index] = each
    return found


def nearest(these: np.ndarray, those: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each thumbnail of `these`, the index of the most similar of `those`, and their similarity.

    With no `those`, every similarity is 0.
    """
    indices, similarities = np.zeros(len(these), int), np.zeros(len(these), np.float32)
    for rows, block in _similarities(these, those):
        indices[rows], similarities[rows] = block.argmax(1), block.max(1)
    return indices, similarities


def similar_groups(thumbs: np.ndarray) -> np.ndarray:
    """A number for each thumbnail, which is the same for all that a chain of neighbours joins."""
    groups = np.arange(len(thumbs))
    for rows, block in _similarities(thumbs, thumbs):
        first, second = np.nonzero((block >= NEIGHBOUR) & (groups[rows, None] != groups))
        groups = join(groups, first + rows.start, second)
    return groups


def join(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge the groups of the items `first[i]` and `second[i]`. Groups are numbered below the count of items."""
    links = coo_matrix((np.ones(len(first), bool), (groups[first], groups[second])), (len(groups),) * 2)
    return connected_components(links, directed=False)[1][groups]


def find_copies(
    these: Sequence[str | Path],
    these_thumbs: np.ndarray,
    those: Sequence[str | Path],
    those_thumbs: np.ndarray,
    bit_depth: int | None = None,
) -> dict[int, int]:
    """Index in `these` -> index in `those` of the same image, which may be turned, mirrored, resized or recompressed.

    The images of a fixed camera have nearly equal thumbnails, so each pair is confirmed in more detail.
    """
    indices, similarities = nearest(these_thumbs, those_thumbs)
    pairs = {int(index): int(indices[index]) for index in np.flatnonzero(similarities >= COPY)}
    return {this: that for this, that in pairs.items() if _is_copy(these[this], those[that], bit_depth)}


def _is_copy(first: str | Path, second: str | Path, bit_depth: int | None) -> bool:
    images = [_decoded(path, bit_depth, 4 * _DETAIL) for path in (first, second)]
    side = max(1, min(_DETAIL, *(min(image.shape[:2]) // 4 for image in images)))  # which averages JPEG's errors out
    one, other = (_shrunk(image, side) for image in images)
    for difference in (one - np.rot90(each, turns) for turns in range(4) for each in (other, other[:, ::-1])):
        brightness = cv2.cvtColor(np.ascontiguousarray(difference), cv2.COLOR_RGB2GRAY)
        if np.abs(brightness).max() <= 0.1 * np.ptp(one) and np.abs(difference).mean() <= 0.03 * np.ptp(one):
            return True
    return False


def _similarities(these: np.ndarray, those: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows of the matrix of similarities, each the larger of the plain and the mirrored one.

    That of a turned image counts only if it is a copy's.
    """
    if not len(these) or not len(those):
        return
    even, odd = _halves(those, 0)
    step = max(1, _BLOCK // len(those))
    for start in range(0, len(these), step):
        rows = slice(start, start + step)
        halves = (_halves(these[rows], turns) for turns in range(4))
        blocks = (own_even @ even.T + np.abs(own_odd @ odd.T) for own_even, own_odd in halves)
        block = next(blocks)
        for turned in blocks:
            np.maximum(block, turned, out=block, where=turned >= COPY)
        yield rows, block


def _halves(thumbs: np.ndarray, turns: int) -> tuple[np.ndarray, np.ndarray]:
    """After so many quarter turns, the part that mirroring leaves alone, and the part whose sign it changes."""
    even, odd = [], []
    for part, side in zip(np.split(np.asarray(thumbs), [_SIDE**2], 1), (_SIDE, _SIDE // 2), strict=True):
        grids = np.rot90(part.reshape(len(part), -1, side, side), turns, (2, 3)) * np.float32(0.5**0.5)
        left, right = grids[..., : side // 2], grids[..., ::-1][..., : side // 2]
        even.append((left + right).reshape(len(part), -1))
        odd.append((left - right).reshape(len(part), -1))
    return np.hstack(even), np.hstack(odd)


def _decoded(path: str | Path, bit_depth: int | None, side: int) -> np.ndarray:
    with opened(path) as image:
        if not has_deep_channels(image):
            image.draft("RGB", (side, side))  # a large JPEG is decoded at a fraction of its size
            return photo_pixels(image, path, bit_depth)
    return cv2.cvtColor(read_photo(path, bit_depth), cv2.COLOR_BGR2RGB)


def _shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(pixels.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
