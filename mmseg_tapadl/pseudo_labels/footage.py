"""Sampling unlabelled footage: at most so many images and video frames, none of which is scored too."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.datasets.search import evenly_spaced, walk
from mmseg_tapadl.datasets.similarity import NEIGHBOUR, nearest, thumbnail, thumbnails
from mmseg_tapadl.datasets.video import VIDEO_SUFFIXES, Video, is_video
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write

_MARGIN = 2  # the seconds of a video, or the images of a folder, that go on each side of a scored image
_COMPARED_PER_SECOND = 5  # of a video's frames, so that a scored frame is found between two sampled ones


class Sample(NamedTuple):
    """`frames` holds (the index of a file, the number of a frame in it or None for an image)."""

    frames: list[tuple[int, int | None]]
    total: int  # images and frames in the footage
    left_out: int  # of the sampled ones, for being scored or next to one that is


def find_footage(places: str | Path | Sequence[str | Path], setting: str) -> list[str]:
    """The images and videos in the files and folders that a user has named in `setting`."""
    files: list[str] = []
    for place in [places] if isinstance(places, str | Path) else places:
        path = Path(place).expanduser()
        found = [path] if path.is_file() else sorted(path / name for name in walk(path))
        found = [file for file in found if file.suffix.lower() in (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES)]
        if not found:
            fault = "holds no image or video" if path.exists() else "does not exist"
            raise InputError(f"{setting} names {place}, which {fault}.")
        files += map(str, found)
    return list(dict.fromkeys(files))


def sample_footage(
    files: Sequence[str], most: int, scored: Sequence[str], folder: Path, bit_depth: int | None = None
) -> Sample:
    """Choose `most` evenly spaced frames, and drop those near the `scored` images.

    The frames of videos are written to their `frame_path` in `folder`, one at a time. Images stay where they are.
    """
    videos = {index: Video(Path(file)) for index, file in enumerate(files) if is_video(file)}
    starts = np.cumsum([0, *(videos[index].count if index in videos else 1 for index in range(len(files)))])
    chosen = np.array(evenly_spaced(int(starts[-1]), most))
    owners = np.searchsorted(starts, chosen, side="right") - 1
    known = thumbnails(scored, bit_depth)
    images = {index: file for index, file in enumerate(files) if index not in videos}
    dropped = _images_near(images, known, bit_depth)
    frames: list[tuple[int, int | None]] = [(n, None) for n in owners.tolist() if n in images and n not in dropped]
    for index, video in videos.items():
        if numbers := set((chosen[owners == index] - starts[index]).tolist()):
            frames += [(index, number) for number in _write_frames(video, numbers, known, folder, index)]
    return Sample(frames, int(starts[-1]), len(chosen) - len(frames))


def frame_path(folder: Path, index: int, number: int) -> Path:
    return folder / f"{index}_{number:06}.jpg"


def _images_near(images: dict[int, str], known: np.ndarray, bit_depth: int | None) -> set[int]:
    """Those that look like a known image, and their neighbours in the same folder."""
    if not len(known):
        return set()
    similarities = nearest(thumbnails(list(images.values()), bit_depth), known)[1]
    hits = [index for index, similarity in zip(images, similarities, strict=True) if similarity >= NEIGHBOUR]
    return {
        other
        for hit in hits
        for other in range(hit - _MARGIN, hit + _MARGIN + 1)
        if other in images and Path(images[other]).parent == Path(images[hit]).parent
    }


def _write_frames(video: Video, numbers: set[int], known: np.ndarray, folder: Path, index: int) -> list[int]:
    """Write the frames of these numbers, and return those that are not near a frame which looks like a known one."""
    stride = max(1, round(video.rate / _COMPARED_PER_SECOND))
    times, hits = {}, []
    for frame in tqdm(video.frames(), f"sampling {video.path.name}", video.count, leave=False, mininterval=2, delay=2):
        if frame.number not in numbers and (frame.number % stride or not len(known)):
            continue
        pixels = frame.pixels()
        if nearest(thumbnail(pixels)[None], known)[1][0] >= NEIGHBOUR:
            hits.append(float(frame.time))
        if frame.number in numbers:
            times[frame.number] = float(frame.time)
            with atomic_write(frame_path(folder, index, frame.number)) as partial:
                Image.fromarray(pixels).save(partial, "JPEG", quality=95, subsampling=0)
    scored_times, kept = np.array(hits), []
    for number, time in times.items():
        if (np.abs(scored_times - time) <= _MARGIN).any():
            frame_path(folder, index, number).unlink()
        else:
            kept.append(number)
    return kept
