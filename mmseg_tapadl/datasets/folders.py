"""A user's own folders, and CamVid."""

from pathlib import Path
from typing import ClassVar

from mmseg.registry import DATASETS

from mmseg_tapadl.datasets.base import CheckedDataset, refuse_if_empty, refuse_orphans
from mmseg_tapadl.datasets.images import IGNORE, PHOTO_SUFFIXES, class_table
from mmseg_tapadl.datasets.search import find_photos, matches
from mmseg_tapadl.errors import InputError, check_choice


@DATASETS.register_module()
class PlainFolders(CheckedDataset):
    """`images/<split>/NAME.*` and `annotations/<split>/NAME.png`, with the classes named in `metainfo`."""

    def find_images(self) -> list[dict]:
        folder = find_photos(self.data_root, "images", "annotations", f"images/{self.split}/*")
        return _pairs(folder / self.split, folder.parent / "annotations" / self.split if self.labelled else None)


@DATASETS.register_module()
class CamVidFolders(CheckedDataset):
    """The `CamVid` folder of the SegNet tutorial, split by drive and light.

    `train` is its training frames without the dusk drive 0001TP, `val` every third test frame of Seq05VD, and `dusk`
    the test frames of 0001TP. This is not CamVid's standard split.
    """

    METAINFO: ClassVar[dict] = dict(
        classes=(
            *("sky", "building", "pole", "road", "pavement", "tree"),
            *("sign", "fence", "car", "pedestrian", "bicyclist"),
        ),
        palette=[
            *([70, 130, 180], [70, 70, 70], [153, 153, 153], [128, 64, 128], [244, 35, 232], [107, 142, 35]),
            *([220, 220, 0], [190, 153, 153], [0, 0, 142], [220, 20, 60], [255, 0, 0]),
        ],
    )

    def find_images(self) -> list[dict]:
        check_choice("split", self.split, ("train", "val", "dusk"))
        name = "train" if self.split == "train" else "test"
        annotations = find_photos(self.data_root, f"{name}annot", name, f"{name}annot/*.png")
        infos = _pairs(annotations.parent / name, annotations if self.labelled else None)
        infos = [info for info in infos if Path(info["img_path"]).name.startswith("0001TP") == (self.split == "dusk")]
        refuse_if_empty(infos, annotations.parent / name / ("0001TP_*" if self.split == "dusk" else "*"))
        table = class_table(11) | {11: IGNORE}
        return [dict(info, label_table=table) for info in infos[:: 3 if self.split == "val" else 1]]


def _pairs(photo_folder: Path, label_folder: Path | None) -> list[dict]:
    photos = _by_stem(photo_folder)
    refuse_if_empty(photos, photo_folder / "*")
    infos = {stem: dict(img_path=str(path), name=stem.as_posix() + path.suffix) for stem, path in photos.items()}
    if label_folder is None:
        return list(infos.values())
    labels = _by_stem(label_folder)
    for stem, photo in photos.items():
        if stem not in labels:
            raise InputError(f"{label_folder / stem}.png, the label of {photo}, is missing. Add it or drop the photo.")
    refuse_orphans(label for stem, label in labels.items() if stem not in photos)
    return [dict(info, seg_map_path=str(labels[stem])) for stem, info in infos.items()]


def _by_stem(folder: Path) -> dict[Path, Path]:
    found: dict[Path, Path] = {}
    for path in matches(folder, "**/*"):
        if path.suffix.lower() in PHOTO_SUFFIXES:
            first = found.setdefault(path.relative_to(folder).with_suffix(""), path)
            if first != path:
                raise InputError(f"{first} and {path} differ only in their suffix. Remove or rename one.")
    return found
