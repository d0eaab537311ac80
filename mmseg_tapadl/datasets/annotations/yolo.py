"""Ultralytics YOLO: a text file of polygons for each image, and the classes' names in a YAML file."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from mmseg_tapadl.datasets.annotations.drawing import Patch, Size, draw_coco
from mmseg_tapadl.datasets.annotations.export import Export, Item, clean, missing_photo
from mmseg_tapadl.datasets.annotations.json_files import stamp
from mmseg_tapadl.datasets.annotations.masks import named_masks
from mmseg_tapadl.datasets.annotations.name_lists import NAME_LISTS, find_names, parse_names
from mmseg_tapadl.datasets.annotations.shapes import Shapes, pack
from mmseg_tapadl.datasets.annotations.tree import Tree, place_of
from mmseg_tapadl.datasets.faults import refuse_each
from mmseg_tapadl.datasets.search import nfc, read_lines
from mmseg_tapadl.errors import InputError

TITLE = "YOLO polygons"
OVERLAP = "smaller"  # as in Ultralytics' own masks


class _Task:
    """What a YAML file says: the name of each class number, and the split of some images or folders."""

    def __init__(self, path: Path, content: dict) -> None:
        if "kpt_shape" in content:
            raise InputError(f"{path} describes YOLO keypoints. Export the labels as YOLO segmentation or COCO JSON.")
        names = content["names"]
        self.path = path
        self.names = {
            str(key): clean(name) for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
        }
        self.splits: dict[str, str] = {}
        for split in ("test", "val", "train"):  # what is listed for training too, such as all images, is for training
            entries = content.get(split) or []
            for entry in map(str, entries if isinstance(entries, list) else [entries]):
                stated = _listed(path, entry) if entry.lower().endswith(".txt") else [entry]
                self.splits |= {_ending(each): split for each in stated if each}

    def split_of(self, name: str) -> str:
        parts = name.split("/")
        runs = ("/".join(parts[start:end]) for end in range(len(parts), 0, -1) for start in range(end))
        return next((self.splits[run] for run in runs if run in self.splits), "")


def read(tree: Tree) -> Export | None:
    """An image without a text file shows no object, if others in its folder have one."""
    texts = (path for path in tree.label_files(".txt") if "README" not in path.name)
    places = {path: place_of(path, tree.label_root) for path in texts if path.name.lower() not in NAME_LISTS}
    if not places or (named_masks(tree) and not tree.chosen):
        return None
    tasks = [task for path in tree.files(tree.root, (".yaml", ".yml")) if (task := _task(path))]
    photos = defaultdict(list)
    for photo, place in tree.photos.items():
        photos[place.key].append(photo)
    labels = {path: place for path, place in places.items() if place.role == "labels" or tree.label_root != tree.root}
    labels = labels or {path: place for path, place in places.items() if tasks and place.key in photos}
    owners = {folder: _task_of(folder, tasks, tree.root) for folder in {path.parent for path in labels}}
    items = []

    def item(photo: Path, label: Path, task: _Task, rows: list[tuple[str, bytes, bool]]) -> Item:
        names = [task.names.get(number, f"class {number}") for number, _, _ in rows]
        boxes = [place for place, row in enumerate(rows) if row[2]]
        shapes = Shapes(str(photo), None, names, [row[1] for row in rows], _draw, OVERLAP, boxes)
        place = tree.photos[photo]
        return Item(photo, place.name, place.split or task.split_of(place.name), label, shapes)

    def add(path: Path) -> None:
        found = photos.get(labels[path].key)
        if not found:
            raise missing_photo(f"{labels[path].stem}.*", path)
        if found[1:]:
            raise InputError(f"{path} could be the label of {found[0]} or of {found[1]}. Remove or rename one.")
        items.append(item(found[0], path, owners[path.parent], _parse(path, stamp(path))))

    refuse_each(labels, add)
    labelled = {each.photo for each in items}
    by_folder = {each.photo.parent: owners[each.label.parent] for each in items}
    for photo in tree.photos:
        if photo not in labelled and (task := by_folder.get(photo.parent)):
            items.append(item(photo, task.path, task, []))
    names = (name for _, task in sorted(owners.items()) for name in task.names.values())
    return Export(items, dict.fromkeys(names), has_gaps=True)


def _task(path: Path) -> _Task | None:
    """None for a YAML file of another kind. Every value is read as text, since a class may be called `no` or `007`."""
    text = "\n".join(read_lines(path, strip=False))
    if "names" not in text:
        return None
    try:
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as YAML ({error}). Correct it.") from None
    if isinstance(content, dict) and isinstance(content.get("names"), list | dict):
        return _Task(path, content)
    return None


def _task_of(folder: Path, tasks: list[_Task], root: Path) -> _Task:
    """The nearest YAML file above a folder of labels, or else a list of names, as Label Studio writes."""
    for above in (folder, *folder.parents, root):
        if found := [task for task in tasks if task.path.parent == above]:
            if other := next((task for task in found if task.names != found[0].names), None):
                raise InputError(f"{found[0].path} and {other.path} name different classes. Move one away.")
            return found[0]
    if listed := find_names(folder, root):
        own = parse_names(listed[1])
        return _Task(listed[0], dict(names={value: name for name, value in own.values.items()} or own.names))
    raise InputError(f"{folder} holds text files, but no data.yaml names their classes, as in a YOLO export. Add one.")


def _listed(path: Path, entry: str) -> list[str]:
    for file in (path.parent / entry, path.parent / posixpath.basename(entry.replace("\\", "/"))):
        if file.is_file():
            return read_lines(file)
    raise InputError(f"{path} lists its images in {entry}, which is missing. Restore it.")


def _ending(stated: str) -> str:
    """What an image's name would hold of a path that may be of another machine: the part after `images`."""
    path = f"/{nfc(stated)}/".replace("\\", "/").rpartition("/images/")[2].strip("./")
    return place_of(PurePosixPath(path), PurePosixPath()).name


@cache
def _parse(path: Path, _stamp: tuple) -> list[tuple[str, bytes, bool]]:
    """Each line's class number, its outline in fractions of the image's sides, and whether it is only a box."""
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        try:
            values = np.array(line.split(), float)
        except ValueError:
            values = np.zeros(0)
        corners = values[1:]
        if len(corners) < 4 or len(corners) % 2 or not values[0].is_integer() or not (abs(corners - 0.5) < 1).all():
            raise InputError(
                f"Line {number} of {path} must be a YOLO polygon: a class number, then pairs of x and y from 0 to 1. "
                "Export the labels as YOLO segmentation or COCO JSON."
            )
        if len(corners) == 4:
            corners = corners[:2] + corners[2:] * [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]
        rows.append((str(int(values[0])), pack(corners.ravel().tolist()), len(values) == 5))
    return rows


def _draw(outlines: Iterable[Any], size: Size) -> Iterator[Patch]:
    return draw_coco(((np.reshape(outline, (-1, 2)) * size).ravel().tolist() for outline in outlines), size)
