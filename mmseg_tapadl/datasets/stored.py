"""Corrupted copies on disk: `<root>/<corruption>/<severity>/<the image's name>.png`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mmseg_tapadl.compat.installation import require_sound
from mmseg_tapadl.corruptions import corrupt
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.samples import Samples, change_photo, stem_of
from mmseg_tapadl.datasets.search import nfc, photos_below
from mmseg_tapadl.description import require_same, short_hashes
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write, locked, versioned_json, write_json
from mmseg_tapadl.outputs import HIDDEN

MANIFEST = "corruptions.json"
VERSION = 1
_RECIPE = ("protocol.seed", "protocol.channel_order", "protocol.library")  # a score takes these from the copy


def read_manifest(root: Path) -> dict | None:
    """How `write_copy` made this copy, or None for someone else's."""
    if not (path := root / MANIFEST).exists():
        return None
    with versioned_json(path, VERSION, "Write the copy again, to a new folder.") as manifest:
        for key in "seed", "channel_order", "library":
            if key not in manifest:
                raise KeyError(key)
        return dict(manifest, sources=dict(manifest["sources"]))


def check_sources(root: Path, manifest: Mapping, samples: Samples) -> dict[str, str]:
    """The images' hashes by name. Refuses a copy that holds other images in their places, or none."""
    sources = _sources(samples)
    recorded, present = _describe(manifest), _describe(dict(_reading(samples), sources=sources))
    recorded["photos"] = {stem: recorded["photos"].get(stem) for stem in present["photos"]}
    cure = "Complete it with `corrupt` if it holds only some of the images, or else write a new copy."
    require_same(recorded, present, f"{root} was not made from {samples.root}", cure, _RECIPE)
    return sources


def find_stored(root: Path, corruption: str, severity: int, samples: Samples) -> list[Path]:
    """The stored file for each image. Other people's copies may differ in their suffix and their inner folders."""
    folder = root / corruption / str(severity)
    by_stem = defaultdict(list)
    for path in photos_below(folder):
        by_stem[nfc(path.stem)].append(path)
    uses = Counter(nfc(Path(info["name"]).stem) for info in samples.every_info)
    paths, faults = [], []
    for info in samples.infos:
        expected = _place(root, corruption, severity, info)
        found = by_stem[nfc(expected.stem)]
        if len(found) > 1 or uses[nfc(expected.stem)] > 1:
            found = [path for path in found if nfc(str(path.parent)) == nfc(str(expected.parent))]
        if len(found) != 1:
            fault = "is there under several suffixes" if found else "is missing"
            faults.append(f"{expected} {fault}. Complete the copy, or choose --corruptions and --severities.")
        paths += found
    refuse(faults)
    return paths


def write_copy(
    samples: Samples, root: Path, sets: Mapping[str, Sequence[int]], seed: int, channel_order: str, workers: int
) -> int:
    """Write the files that are not there yet, each atomically, and return how many those were."""
    require_sound()
    places = Counter(stem_of(info["name"]) for info in samples.infos)
    if len(places) < len(samples):
        raise InputError(f"Two images are called {places.most_common(1)[0][0]}. Rename one.")
    recipe = dict(seed=seed, channel_order=channel_order, library=version("imagecorruptions-imaug"))
    wanted: dict[str, Any] = dict(version=VERSION, **recipe, **_reading(samples), sources=_sources(samples))
    with locked(root / HIDDEN / "corrupt.lock"):  # several jobs may fill one copy
        manifest = read_manifest(root)
        if manifest is None and any((root / name).exists() for name in sets):
            raise InputError(f"{root} holds images that `corrupt` did not write. Choose another --out.")
        manifest = manifest or wanted
        recorded, present = _describe(manifest), _describe(wanted)
        recorded["photos"] = {stem: recorded["photos"].get(stem, source) for stem, source in present["photos"].items()}
        require_same(recorded, present, f"{root} was started with other images or settings", "Write to a new folder.")
        manifest["sources"] |= wanted["sources"]
        write_json(root / MANIFEST, manifest)

    writer = _Writer(samples, root, sets, seed, channel_order)
    total = sum(len(missing) for _, missing in writer.jobs)
    with tqdm(total=total, desc="corrupt", unit="image", mininterval=2) as progress:
        for written in DataLoader(writer, batch_size=None, num_workers=min(workers, len(writer))):
            progress.update(written)
    return total


class _Writer(Dataset):
    """Each item writes all missing sets of one image, since they share its decoding and other work."""

    def __init__(
        self, samples: Samples, root: Path, sets: Mapping[str, Sequence[int]], seed: int, channel_order: str
    ) -> None:
        self.samples, self.root = samples, root
        self.corrupt = partial(corrupt, seed=seed, channel_order=channel_order)
        pairs = [(corruption, severity) for corruption, severities in sets.items() for severity in severities]
        missing = ([pair for pair in pairs if not _place(root, *pair, info).exists()] for info in samples.infos)
        self.jobs = [(index, own) for index, own in enumerate(missing) if own]

    def __len__(self) -> int:
        return len(self.jobs)

    def __getitem__(self, job: int) -> int:
        index, missing = self.jobs[job]
        clean = self.samples.photo(index)
        for corruption, severity in missing:
            change = partial(self.corrupt, name=clean["img_path"], corruption=corruption, severity=severity)
            pixels = change_photo(dict(clean), change)["img"].astype("uint8", copy=False)
            with atomic_write(_place(self.root, corruption, severity, clean)) as path:
                path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
        return len(missing)


def _sources(samples: Samples) -> dict[str, str]:
    hashes = short_hashes([info["img_path"] for info in samples.infos])
    return {info["name"]: own for info, own in zip(samples.infos, hashes, strict=True)}


def _reading(samples: Samples) -> dict[str, int | None]:
    return dict(bit_depth=samples.infos[0]["bit_depth"])


def _describe(manifest: Mapping) -> dict[str, dict]:
    """A manifest as a description. Images go by their stems, as the stored files do."""
    photos = {f"{stem_of(name)}.*": source for name, source in manifest["sources"].items()}
    return dict(protocol={key: manifest[key] for key in manifest.keys() - {"version", "sources"}}, photos=photos)


def _place(root: Path, corruption: str, severity: int, info: Mapping) -> Path:
    return (root / corruption / str(severity) / info["name"]).with_suffix(".png")
