"""Writing masks in the formats that labelling tools import, and that the readers beside this file read."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from mmseg_tapadl.datasets.annotations.export import BACKGROUNDS
from mmseg_tapadl.datasets.annotations.legends import voc_colour
from mmseg_tapadl.errors import InputError

ARCHIVE = "import.zip"
_DETAIL = 1000  # a polygon may stray from its mask by the image's long side over this


class Labelled(NamedTuple):
    image: Path  # which lies in the writer's `images`
    mask: np.ndarray  # uint8. A value past the last class has no label


class Writer:
    """Call `add` for each image that has been put into `images`, and then `close`. The background gets no shapes."""

    IMAGES = ""

    def __init__(self, folder: Path, classes: Sequence[str], palette: Sequence[Sequence[int]]) -> None:
        self.folder, self.images = folder, folder / self.IMAGES
        self.drawn = {number: name for number, name in enumerate(classes) if name not in BACKGROUNDS}

    def add(self, item: Labelled) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def _write(self, name: str, lines: Sequence[str]) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")

    def _archive(self) -> None:
        """CVAT takes the whole folder as one zip file."""
        files = sorted(path for path in self.folder.rglob("*") if path.is_file())
        with zipfile.ZipFile(self.folder / ARCHIVE, "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(self.folder))


class Cvat(Writer):
    """CVAT's "Segmentation mask 1.1". Each class has a colour of its own, and black is the background."""

    IMAGES = "JPEGImages"

    def __init__(self, folder: Path, classes: Sequence[str], palette: Sequence[Sequence[int]]) -> None:
        super().__init__(folder, classes, palette)
        if bad := [name for name in classes if ":" in name or name.startswith("#")]:
            raise InputError(f"CVAT's label map cannot hold the class name {bad[0]!r}. Use --format coco.")
        self.stems: list[str] = []
        self.colours, self.objects = np.zeros((2, 256, 3), np.uint8)
        own = [tuple(palette[number]) for number in self.drawn]
        self.objects[list(self.drawn)] = [voc_colour(place) for place in range(1, len(own) + 1)]
        distinct = len({(0, 0, 0), *own}) > len(own)
        self.colours[list(self.drawn)] = own if distinct else self.objects[list(self.drawn)]

    def add(self, item: Labelled) -> None:
        self.stems.append(item.image.stem)
        for name, table in ("SegmentationClass", self.colours), ("SegmentationObject", self.objects):
            (self.folder / name).mkdir(exist_ok=True)
            Image.fromarray(table[item.mask]).save(self.folder / name / f"{item.image.stem}.png")

    def close(self) -> None:
        lines = ["{}:{},{},{}::".format(name, *self.colours[number]) for number, name in self.drawn.items()]
        self._write("labelmap.txt", ["# label:color_rgb:parts:actions", "background:0,0,0::", *lines])
        self._write("ImageSets/Segmentation/default.txt", self.stems)
        self._archive()


class Coco(Writer):
    """COCO instances, with one run-length mask for each class in an image."""

    IMAGES = "images/default"

    def __init__(self, folder: Path, classes: Sequence[str], palette: Sequence[Sequence[int]]) -> None:
        super().__init__(folder, classes, palette)
        categories = [dict(id=number + 1, name=name, supercategory="") for number, name in self.drawn.items()]
        self.data: dict[str, Any] = dict(info={}, licenses=[], categories=categories, images=[], annotations=[])

    def add(self, item: Labelled) -> None:
        (height, width), images, annotations = item.mask.shape, self.data["images"], self.data["annotations"]
        images.append(dict(id=len(images) + 1, file_name=item.image.name, width=width, height=height))
        for number in sorted(self.drawn.keys() & np.unique(item.mask).tolist()):
            inside = (item.mask == number).astype(np.uint8)
            edges = np.flatnonzero(np.diff(inside.ravel("F"), prepend=0))
            runs = dict(size=[height, width], counts=np.diff(edges, prepend=0, append=inside.size).tolist())
            ids = dict(id=len(annotations) + 1, image_id=len(images), category_id=number + 1)
            annotations.append(
                dict(ids, segmentation=runs, iscrowd=1, area=int(inside.sum()), bbox=cv2.boundingRect(inside))
            )

    def close(self) -> None:
        self._write("annotations/instances_default.json", [json.dumps(self.data)])
        self._archive()


class LabelMe(Writer):
    """A file of polygons beside each image. A polygon has no holes, so what lies inside it is drawn later."""

    def add(self, item: Labelled) -> None:
        shapes = [
            dict(label=name, points=points.tolist(), group_id=None, description="", shape_type="polygon", flags={})
            for _, name, points in sorted(self._polygons(item.mask), key=lambda polygon: -polygon[0])
        ]
        sizes = dict(zip(("imageHeight", "imageWidth"), item.mask.shape, strict=True))
        content = dict(version="5.5.0", flags={}, shapes=shapes, imagePath=item.image.name, imageData=None, **sizes)
        self._write(f"{item.image.stem}.json", [json.dumps(content)])

    def close(self) -> None:
        self._write("labels.txt", ["__ignore__", "_background_", *self.drawn.values()])

    def _polygons(self, mask: np.ndarray) -> Iterator[tuple[float, str, np.ndarray]]:
        """The area, name and corners of each region. Unlabelled ones count only where they are holes in another."""
        error, gaps = max(mask.shape) / _DETAIL, ~np.isin(mask, list(self.drawn))
        regions = {name: mask == number for number, name in self.drawn.items()} | {"_background_": gaps}
        for name, inside in regions.items():
            outlines, tree = cv2.findContours(inside.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
            for outline, links in zip(outlines, tree[0] if outlines else (), strict=True):
                corners = cv2.approxPolyDP(outline, error, closed=True)[:, 0]
                if len(corners) < 3:  # a thin region would vanish
                    corners = outline[:, 0]
                at_border = outline.min() == 0 or (outline[:, 0] + 1 == mask.shape[::-1]).any()
                if links[3] < 0 and len(corners) > 2 and not (inside is gaps and at_border):
                    yield cv2.contourArea(outline), name, corners


WRITERS = dict(cvat=Cvat, coco=Coco, labelme=LabelMe)
