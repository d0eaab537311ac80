"""The photos to analyse: a config's test set, a user's own files, or one of each ACDC condition. All come as BGR."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mmengine.config import Config

from mmseg_tapadl.benchmarks.classification.base import pixel_hash
from mmseg_tapadl.benchmarks.classification.clean import Clean
from mmseg_tapadl.config import is_classification
from mmseg_tapadl.datasets.configure import dataset_to_score
from mmseg_tapadl.datasets.images import read_photo
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.search import evenly_spaced, photos_below
from mmseg_tapadl.description import short_hash
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.pictures import colour


class Photo(NamedTuple):
    name: str  # seeds its corruption, as in the benchmarks
    read: Callable[[], np.ndarray]
    truth: Callable[[], np.ndarray] | None = None  # its label, in colour

    def identity(self) -> tuple[str, str | None]:
        """Its name, and a hash of its file. An image without a file is named by a hash."""
        return Path(self.name).name, short_hash(self.name) if Path(self.name).is_file() else None


def of_test_set(cfg: Config, root: str | Path | None, split: str | None, most: int) -> tuple[str, list[Photo]]:
    """The data set's name, and its photos."""
    if is_classification(cfg):
        data = Clean(cfg, Clean.Options.of(dict(data_root=root, split=split, max_images=most)))
        return f"{data.title} {data.split}", [_photo(data.sources[index]) for index in data.indices]
    samples, photos = _of_samples(dataset_to_score(cfg, root, split), most)
    return f"{samples.kind} {samples.split}", photos


def of_paths(paths: Sequence[str | Path], most: int, bit_depth: int | None) -> tuple[str, list[Photo]]:
    files = []
    for path in map(Path, paths):
        inside = photos_below(path)
        if not inside and not path.is_file():
            raise InputError(f"{path} is neither an image nor a folder that holds one. Correct --photos.")
        files += inside or [path]
    return "own photos", [_photo(files[index], bit_depth) for index in evenly_spaced(len(files), most)]


def of_conditions(cfg: Config, root: str | Path) -> dict[str, Photo]:
    """The first validation frame of each of ACDC's conditions."""
    samples, photos = _of_samples(dataset_to_score(cfg, root, "val", "acdc"), None)
    return {f"{name} (ACDC layout)": photos[indices[0]] for name, indices in sorted(samples.conditions.items())}


def _of_samples(dataset: dict, most: int | None) -> tuple[Samples, list[Photo]]:
    """Labels are shown where the data set has them, and are not needed."""
    samples = Samples(dataset, most, labelled=False)
    photos = [_photo(info["img_path"], info.get("bit_depth")) for info in samples.infos]
    with suppress(InputError):
        infos = Samples(dataset, most).infos
        photos = [
            photo._replace(truth=partial(_truth, samples, info)) for photo, info in zip(photos, infos, strict=True)
        ]
    return samples, photos


def _truth(samples: Samples, info: dict) -> np.ndarray:
    return colour(load_label(info, len(samples.classes)), samples.palette)


def _photo(source: str | Path | np.ndarray, bit_depth: int | None = None) -> Photo:
    if isinstance(source, np.ndarray):  # MMPretrain keeps archives such as CIFAR's in memory, as RGB
        return Photo(pixel_hash(source), source[..., ::-1].copy)
    return Photo(str(source), partial(read_photo, source, bit_depth))
