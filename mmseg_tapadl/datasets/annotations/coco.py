"""COCO JSON: one file or one for each split, with polygons and run-length masks."""

import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from PIL import ImageColor

from mmseg_tapadl.datasets.annotations.drawing import Size, draw_coco
from mmseg_tapadl.datasets.annotations.export import Export, Item, clean, missing_photo
from mmseg_tapadl.datasets.annotations.json_files import read_bytes, read_json, stamp
from mmseg_tapadl.datasets.annotations.shapes import MALFORMED, Shapes, pack, stated_size
from mmseg_tapadl.datasets.annotations.tree import Tree, place_of, split_named
from mmseg_tapadl.datasets.faults import refuse_each
from mmseg_tapadl.datasets.labels import Colour
from mmseg_tapadl.errors import InputError

TITLE = "COCO JSON"
OVERLAP = "smaller"  # the order of COCO's annotations has no meaning
_OTHER_TASKS = ("captions_", "image_info_", "labels_", "panoptic_", "person_keypoints_", "stuff_")
_KEYS = re.compile(rb'"(images|annotations|categories)"\s*:')


class _Annotation(NamedTuple):
    image: str
    category: str
    outline: bytes
    is_box: bool


class _File(NamedTuple):
    classes: dict[str, Colour | None]
    images: list[tuple[str, Size | None, list[_Annotation]]]  # each with its stated path
    names: dict[str, str]  # by category id


def read(tree: Tree) -> Export | None:
    paths = tree.label_files(".json")
    paths = [path for path in paths if not path.name.startswith(_OTHER_TASKS)] or paths
    files = {path: parsed for path in paths if _may_be_coco(path) and (parsed := _parse(path, stamp(path)))}
    items = []

    def add(entry: tuple[Path, tuple[str, Size | None, list[_Annotation]]]) -> None:
        path, (stated, size, annotations) = entry
        split = split_named(path.stem) or place_of(path, tree.root).split
        photo = tree.stated_photo(stated, path) or tree.moved_photo(stated, path)
        if photo is None:
            raise missing_photo(stated, path)
        names = [files[path].names.get(each.category, f"category_id {each.category}") for each in annotations]
        boxes = [number for number, each in enumerate(annotations) if each.is_box]
        shapes = Shapes(str(photo), size, names, [each.outline for each in annotations], draw_coco, OVERLAP, boxes)
        items.append(Item(photo, tree.photos[photo].name, split or tree.photos[photo].split, path, shapes))

    refuse_each(((path, image) for path, file in files.items() for image in file.images), add)
    classes = {name: colour for file in files.values() for name, colour in file.classes.items()}
    return Export(items, classes, has_gaps=True) if files else None


def _may_be_coco(path: Path) -> bool:
    """False for LabelMe's files, of which there may be thousands with an image inside each."""
    return b'"shapes"' not in read_bytes(path, 256)


@lru_cache(maxsize=8)
def _parse(path: Path, _stamp: tuple) -> _File | None:
    try:
        named = split_named(path.stem) or re.search("coco|instances|annotations", path.name)
        data = read_json(path, lambda text: bool(named or _KEYS.search(text)), object_hook=_compact)
        if not isinstance(data, dict) or not {"images", "annotations", "categories"} <= data.keys():
            return None
        by_image = defaultdict(list)
        for annotation in data["annotations"]:
            if not isinstance(annotation, _Annotation):
                if "segments_info" in annotation:
                    raise InputError(
                        f"{path} is panoptic COCO, which cannot be read. Export the labels as COCO instances "
                        "(polygons), or as masks of class numbers."
                    )
                raise ValueError("an annotation lacks `image_id` or `category_id`")
            by_image[annotation.image].append(annotation)
        images, categories = _by_id(data["images"], "images"), _by_id(data["categories"], "categories")
        if strays := by_image.keys() - images.keys():
            raise ValueError(f"{len(strays)} of its `image_id`s, such as {min(strays)}, are in no entry of `images`")
        used = {annotation.category for annotation in data["annotations"]}
        parents = {category.get("supercategory") for category in categories.values()}
        classes = {
            clean(category["name"]): _colour(category.get("color"))
            for key, category in sorted(categories.items(), key=lambda pair: (len(pair[0]), pair[0]))
            # Roboflow adds a category that only heads the others.
            if key in used or category["name"] not in parents or category.get("supercategory") == category["name"]
        }
        listed = [
            (str(image["file_name"]), stated_size(image.get("width"), image.get("height")), by_image[key])
            for key, image in images.items()
        ]
        return _File(classes, listed, {key: clean(category["name"]) for key, category in categories.items()})
    except InputError:
        raise
    except MALFORMED as error:
        reason = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as COCO JSON: {reason}. Export it again.") from None


def _compact(entry: dict) -> Any:
    """Pack each annotation while the file is parsed, so that its numbers are never all in memory at once."""
    if "image_id" not in entry or "category_id" not in entry:
        return entry
    outline = entry.get("segmentation") or []
    is_box = not any(outline) and bool(entry.get("bbox"))
    if is_box:
        x, y, width, height = entry["bbox"]
        degrees = (entry.get("attributes") or {}).get("rotation", 0)  # CVAT's
        outline = [cv2.boxPoints(((x + width / 2, y + height / 2), (width, height), degrees)).ravel().tolist()]
    return _Annotation(str(entry["image_id"]), str(entry["category_id"]), pack(outline), is_box)


def _by_id(entries: list[dict], kind: str) -> dict[str, dict]:
    found: dict[str, dict] = {}
    for entry in entries:
        if found.setdefault(str(entry["id"]), entry) != entry:
            raise ValueError(f"two of its `{kind}` have the id {entry['id']}")
    return found


def _colour(value: Any) -> Colour | None:
    return ImageColor.getrgb(value) if re.fullmatch(r"#[0-9a-fA-F]{6}", str(value)) else None
