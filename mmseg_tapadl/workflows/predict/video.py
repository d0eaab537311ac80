"""Reading and writing videos, one frame at a time."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from mmseg_tapadl.datasets.images import MAX_PIXELS
from mmseg_tapadl.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
_LONGEST_SIDE = 4096  # of a written video; players give up beyond it


class Video:
    """Iterates over upright BGR frames. `count` is the header's, which some formats only estimate."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as capture:
            self.count = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
            rate = capture.get(cv2.CAP_PROP_FPS)
        self.rate = round(rate, 2) if 0.01 <= rate <= 600 else 25.0  # MPEG-4 keeps its time base in 16 bits

    def __iter__(self) -> Iterator[np.ndarray]:
        read = 0
        with _opened(self.path) as capture:
            while (frame := capture.read()[1]) is not None:
                read += 1
                yield frame
        if not read:
            raise InputError(f"No frame of {self.path} can be decoded. Convert it to an H.264 .mp4.")
        if read < self.count:
            print(f"Warning: {self.path} lists {self.count} frames, but only {read} could be read.", file=sys.stderr)


def write_videos(paths: list[Path], frames: Iterable[list[np.ndarray]], rate: float) -> int:
    """Write the n-th of each list of frames to the n-th path, and return how many lists there were."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    count = 0
    # Not `atomic_write`: OpenCV picks the format by the suffix.
    with tempfile.TemporaryDirectory(prefix=".partial", dir=paths[0].parent) as folder:
        partials = [Path(folder, f"{number}.mp4") for number in range(len(paths))]
        writers: list[cv2.VideoWriter] = []
        try:
            for pictures in frames:
                if not writers:
                    sizes, codec = [_size(picture) for picture in pictures], cv2.VideoWriter.fourcc(*"mp4v")
                    for partial, size in zip(partials, sizes, strict=True):
                        writers.append(cv2.VideoWriter(_name(partial), cv2.CAP_FFMPEG, codec, rate, size))
                for writer, picture, size in zip(writers, pictures, sizes, strict=True):
                    writer.write(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
                count += 1
        finally:
            for writer in writers:
                writer.release()
        for partial, path in zip(partials, paths, strict=True):
            if cv2.VideoCapture(_name(partial), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) != count:
                raise InputError(f"{path} could not be written whole. Check the free space on its disk.")
            partial.replace(path)
    return count


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    capture = cv2.VideoCapture(_name(path), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise InputError(f"{path} cannot be read as a video. Replace it with a whole copy.")
        if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise InputError(f"The frames of {path} have more than the limit of {MAX_PIXELS:,} pixels. Shrink it.")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # its default differs between releases
        yield capture
    finally:
        capture.release()


def _name(path: Path) -> str:
    """Absolute, or FFmpeg would take the start of `12:30.mp4` for a protocol."""
    name = str(path.absolute())
    if name.encode(errors="replace").decode() != name:
        raise InputError(f"OpenCV cannot open {name!a}, as that path is not UTF-8. Rename it.")
    return name


def _size(picture: np.ndarray) -> tuple[int, int]:
    """The codec needs even sides."""
    scale = min(1, _LONGEST_SIDE / max(picture.shape))
    height, width = (max(2, round(side * scale) // 2 * 2) for side in picture.shape[:2])
    return width, height
