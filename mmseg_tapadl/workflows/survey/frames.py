"""The frames of a survey: every Nth image, and every Nth frame of each video, in one numbered row."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_tapadl.datasets.images import read_photo
from mmseg_tapadl.datasets.video import Video, is_video, thin_images
from mmseg_tapadl.files import short_name


class Frame(NamedTuple):
    place: int  # in the row of all frames
    seconds: float  # NaN for an image
    pixels: Callable[[], np.ndarray]  # gives uint8 RGB


class Footage:
    """Opening it reads each video through, so most damage shows before any work is done."""

    def __init__(self, files: Sequence[Path], every: int, bit_depth: int | None) -> None:
        self.files, self.every, self.bit_depth = thin_images(files, every), every, bit_depth
        self._videos = {file: Video(file) for file in self.files if is_video(file)}
        counts = [-(-self._videos[file].count // every) if is_video(file) else 1 for file in self.files]
        self._starts = np.cumsum([0, *counts])
        self._depth = len(Path(short_name(self.files[0], self.files)).parts)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def source(self, place: int) -> tuple[Path, int | None]:
        """A frame's file, and its number if that is a video."""
        index = int(np.searchsorted(self._starts, place, side="right")) - 1
        file = self.files[index]
        return file, (place - int(self._starts[index])) * self.every if is_video(file) else None

    def name(self, file: Path) -> str:
        """The end of its path, which tells it from the others and gives no more away."""
        return Path(*file.absolute().parts[-self._depth :]).as_posix()

    def frames(self, wanted: Container[int]) -> Iterator[Frame]:
        """Those at the `wanted` places. A video is decoded only if it has any, and only up to the last."""
        for file, start, end in zip(self.files, self._starts.tolist(), self._starts[1:].tolist(), strict=False):
            last = next((place for place in reversed(range(start, end)) if place in wanted), None)
            if last is None:
                continue
            if not is_video(file):
                yield Frame(start, np.nan, partial(self._read, file))
                continue
            for frame in self._videos[file].frames():
                place, skipped = divmod(frame.number + start * self.every, self.every)
                if not skipped and place in wanted:
                    yield Frame(place, float(frame.time), frame.pixels)
                if place == last:
                    break

    def _read(self, file: Path) -> np.ndarray:
        return np.ascontiguousarray(read_photo(file, self.bit_depth)[..., ::-1])
