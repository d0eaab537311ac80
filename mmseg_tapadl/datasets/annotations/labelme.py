"""LabelMe: a JSON file of shapes for each image, which may hold the image too."""

import base64
import hashlib
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import torch

from mmseg_tapadl.datasets.annotations.drawing import Size, draw_labelme
from mmseg_tapadl.datasets.annotations.export import Export, Item, clean, missing_photo
from mmseg_tapadl.datasets.annotations.json_files import read_json, stamp
from mmseg_tapadl.datasets.annotations.name_lists import find_names
from mmseg_tapadl.datasets.annotations.shapes import MALFORMED, Shapes, pack, stated_size
from mmseg_tapadl.datasets.annotations.tree import Tree, place_of
from mmseg_tapadl.datasets.faults import refuse_each
from mmseg_tapadl.datasets.search import nfc
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write

TITLE = "LabelMe"
OVERLAP = "later"


class _File(NamedTuple):
    stated: str
    size: Size | None
    names: list[str]
    outlines: list[bytes]
    embedded: str | None  # a hash of the image that the file holds


def read(tree: Tree) -> Export | None:
    beside = {nfc(str(photo.with_suffix(""))): photo for photo in tree.photos}
    items, names = [], set()

    def add(path: Path) -> None:
        namesake = beside.get(nfc(str(path.with_suffix(""))))
        if file := _parse(path, stamp(path), namesake is not None):
            photo = _photo(tree, path, file, namesake)
            place = tree.photos.get(photo) or place_of(path.with_name(photo.name), tree.root)
            shapes = Shapes(str(photo), file.size, file.names, file.outlines, draw_labelme, OVERLAP)
            items.append(Item(photo, place.name, place.split or place_of(path, tree.root).split, path, shapes))
            names.update(file.names)

    refuse_each(tree.label_files(".json"), add)
    if not items:
        return None
    lists = filter(
        None, (find_names(folder, tree.root) for folder in dict.fromkeys(item.label.parent for item in items))
    )
    declared = [name for _, own in lists for name in own] or sorted(names - {"_background_"})
    return Export(items, dict.fromkeys(name for name in declared if name != "__ignore__"), has_gaps=True)


@cache
def _parse(path: Path, _stamp: tuple, beside_photo: bool) -> _File | None:
    data = read_json(path, lambda text: beside_photo or b'"shapes"' in text)
    if not isinstance(data, dict) or "shapes" not in data:
        return None
    try:
        shapes, photo = data["shapes"], data.get("imageData")
        return _File(
            str(data.get("imagePath") or path.with_suffix(".png").name),
            stated_size(data.get("imageWidth"), data.get("imageHeight")),
            [clean(shape["label"]) for shape in shapes],
            [pack([shape.get("shape_type") or "polygon", shape["points"], shape.get("mask")]) for shape in shapes],
            hashlib.sha256(f"{path.absolute()}{photo}".encode(errors="replace")).hexdigest() if photo else None,
        )
    except MALFORMED as error:
        reason = f"a shape lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as a LabelMe file: {reason}. Save it again.") from None


def _photo(tree: Tree, path: Path, file: _File, namesake: Path | None) -> Path:
    stated = tree.stated_photo(file.stated, path)
    if stated and namesake and stated.with_suffix("") != namesake.with_suffix(""):
        raise InputError(f"{path} lies beside {namesake.name}, but its `imagePath` is {file.stated}. Correct that.")
    photo = stated or namesake or (_unpacked(path, file) if file.embedded else None)
    if photo := photo or tree.moved_photo(file.stated, path):
        return photo
    raise missing_photo(file.stated, path)


def _unpacked(path: Path, file: _File) -> Path:
    """The embedded image as a file in torch's cache, since nothing is ever written into a user's data."""
    name = path.stem + (PureWindowsPath(file.stated).suffix or ".png")
    photo = Path(torch.hub.get_dir(), "mmseg_tapadl", "photos", str(file.embedded)[:32], name)
    if not photo.is_file():
        try:
            content = base64.b64decode(read_json(path, bool)["imageData"])
        except MALFORMED as error:
            raise InputError(f"The `imageData` of {path} is damaged ({error}). Put the image beside it.") from None
        with atomic_write(photo) as partial:
            partial.write_bytes(content)
    return photo
