"""Reading the rows of `table.py`. Most need nothing but their row."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from mmseg.registry import DATASETS

from mmseg_tapadl.datasets import cityscapes
from mmseg_tapadl.datasets.base import CheckedDataset, names_no_split
from mmseg_tapadl.datasets.conditions import declare, places
from mmseg_tapadl.datasets.faults import NoPhotos, refuse
from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES, photo_size
from mmseg_tapadl.datasets.search import by_stem, matches, pair, walk
from mmseg_tapadl.datasets.table import LAYOUTS, STREET_SETS
from mmseg_tapadl.errors import InputError, check_choice

_SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")


class LaidOut(CheckedDataset):
    """A row of the table. If the row has conditions, `conditions` selects some of them."""

    NAME: str
    own = False

    def __init__(self, data_root: str, split: str | None = None, *args: Any, **kwargs: Any) -> None:
        self.layout = LAYOUTS[self.NAME]
        chosen = kwargs.pop("conditions", None) if self.layout.conditions else None
        self.chosen: Sequence[str] = [chosen] if isinstance(chosen, str) else chosen or []
        for condition in self.chosen:
            check_choice("conditions", condition, self.layout.conditions)
        kwargs.setdefault("label_palette", self.layout.label_palette)
        split = self.layout.split if split is None else split and posixpath.normpath(str(split))
        super().__init__(data_root, split, *args, **kwargs)

    def find_images(self) -> list[dict]:
        layout = self.layout
        if self.split == "test" and self.labelled and layout.withheld:
            submit = f"Write its zip with `mmseg-tapadl submit CONFIG CHECKPOINT --benchmark {self.NAME}`."
            cure = submit if layout.server else f"Score the split {layout.split}."
            raise InputError(f"The labels of the test split are not public, so only the server can score it. {cure}")
        given = Path(self.data_root).absolute()
        # A look-alike is read only where the user points right at it.
        layout, root = layout.locate(given, self.split) or (layout, given)
        if not any(matches(root, marker) for marker in layout.markers):
            state = "holds no such folder" if given.is_dir() else "is not a folder"
            sought = " and ".join(place.format("<split>") for place in (layout.images, layout.labels[0]))
            raise InputError(
                f"Looked for {sought} of {layout.title}, but {given} {state}. "
                "Point --data-root at the folder that holds them."
            )
        folder = layout.image_folder(root, self.split)
        self._refuse_pooling(folder)
        self._note_other_names(folder)
        infos = self.list_images(folder, layout.label_folder(root, self.split))
        infos = [info for info in infos if not self.chosen or info.get("condition") in self.chosen]
        if not infos:
            which = f" for {', '.join(self.chosen)}" if self.chosen else ""
            raise NoPhotos(
                f"No image of the split {self.split!r}{which} matches {folder}/**/*{layout.image_endings[0]}. "
                "Check --data-root and the data set's `split`."
            )
        return self._without_misfits(infos)

    def list_images(self, folder: Path, label_folder: Path) -> list[dict]:
        labels = self.find_labels(label_folder)
        infos = []
        for ending in self.layout.image_endings:
            if images := self.files(folder, ending):
                for image, info in zip(images.values(), self.paired(images, labels, label_folder), strict=True):
                    infos.append(dict(info, name=image.relative_to(folder).as_posix()))
        if self.layout.conditions:
            declare(infos, self.layout.conditions, str(folder), all_needed=False)
        return infos

    def files(self, folder: Path, ending: str) -> dict[str, Path]:
        """The split's files with this ending, under keys that an image shares with its label."""
        return by_stem(folder, ending)

    def find_labels(self, folder: Path) -> dict[str, Path]:
        return {
            stem: path
            for ending in (self.layout.label_endings if self.labelled else ())
            for stem, path in self.files(folder, ending).items()
            if self._label_ending(path) == ending
        }

    def paired(self, images: Mapping[str, Path], labels: Mapping[str, Path], label_folder: Path) -> list[dict]:
        if not self.labelled:
            return [dict(img_path=str(image)) for image in images.values()]
        tables = self.layout.label_endings
        return [
            dict(img_path=str(image), seg_map_path=str(label), label_table=tables[self._label_ending(label)])
            for image, label in pair(images, labels, label_folder, min(tables, key=len) or ".png")
        ]

    def _label_ending(self, path: Path) -> str:
        """The longest that fits, since `00001_labelTrainIds.png` also ends in `.png`."""
        return max((each for each in self.layout.label_endings if path.name.lower().endswith(each.lower())), key=len)

    def _refuse_pooling(self, folder: Path) -> None:
        """The split "" is for images that lie in no split's folder."""
        if names_no_split(self.split) and sum(path.name.lower() in _SPLITS for path in matches(folder, "*/")) > 1:
            raise InputError(f"The split {self.split!r} would pool all splits of {folder}. Name one, such as val.")

    def _note_other_names(self, folder: Path) -> None:
        endings = tuple(ending.lower() for ending in self.layout.image_endings)
        holds_all_splits = "{}" not in self.layout.images
        for name in walk(folder):
            in_split = not holds_all_splits or self.split in name.split("/")
            if in_split and name.lower().endswith(PHOTO_SUFFIXES) and not name.lower().endswith(endings):
                self.left_out[name] = f"its name does not end in {' or '.join(self.layout.image_endings)}"

    def _without_misfits(self, infos: list[dict]) -> list[dict]:
        misfits, kept = self.layout.misfits.get(self.split, ()), []
        for info in infos:
            if self.labelled and Path(info["name"]).stem in misfits:
                image, label = photo_size(info["img_path"]), photo_size(info["seg_map_path"])
                if image != label:
                    self.left_out[info["name"]] = "it is {} × {}, but its label is {} × {}".format(*image, *label)
                    continue
            kept.append(info)
        absent = set(misfits) - {Path(info["name"]).stem for info in infos}
        if len(infos) + len(absent) == self.layout.counts.get(self.split):  # the user has already removed them
            self.left_out.update(dict.fromkeys(sorted(absent), "it is missing, and known not to fit its label"))
        return kept


@DATASETS.register_module()
class PlainFolders(LaidOut):
    """`images/<split>/NAME.*` and `annotations/<split>/NAME.png`, with the classes named in `metainfo`."""

    NAME = "own folders"
    own = True

    def other_labels(self) -> list[str]:
        root = self.layout.find(self.data_root) if self.labelled and not places(self.reading.conditions) else None
        folders = [folder for folder in matches(root, "annotations/*/") if folder.name != self.split] if root else []
        return [str(path) for folder in folders if self.split for path in matches(folder, "**/*.png")[:20]]


@DATASETS.register_module()
class StreetFolders(LaidOut):
    """A street set with Cityscapes' classes, such as `layout="dark-zurich"`."""

    METAINFO = cityscapes.METAINFO

    def __init__(self, *args: Any, layout: str | None = None, **kwargs: Any) -> None:
        if type(self) is StreetFolders or layout is not None:
            check_choice("layout", layout, [name for name in STREET_SETS if LAYOUTS[name].type == type(self).__name__])
            self.NAME = str(layout)
        super().__init__(*args, **kwargs)


@DATASETS.register_module()
class CityscapesFolders(StreetFolders):
    NAME = "cityscapes"


@DATASETS.register_module()
class ACDCFolders(StreetFolders):
    """With or without a folder per condition. A frame that is there twice counts once.

    An image's `condition` is None where only a flat copy exists.
    """

    NAME = "acdc"

    def list_images(self, folder: Path, label_folder: Path) -> list[dict]:
        images, labels = self._frames(by_stem(folder, "_rgb_anon.png")), self._frames(self.find_labels(label_folder))
        placed = {frame: condition for condition, frame in (*images, *labels) if condition}

        def by_name(frames: Mapping[tuple[str, str], Path]) -> dict[str, Path]:
            """Flat copies sort first, so that the originals replace them."""
            named = {
                (condition or placed.get(frame, ""), frame): frames[condition, frame] for condition, frame in frames
            }
            kept = (key for key in sorted(named) if not self.chosen or key[0] in self.chosen)
            return {
                f"{condition}/{self.split}/*/{frame}".lstrip("/"): named[condition, frame] for condition, frame in kept
            }

        named = by_name(images)
        infos = self.paired(named, by_name(labels), label_folder) if named else []
        for info, (stem, image) in zip(infos, named.items(), strict=True):
            condition = next((name for name in self.layout.conditions if stem.startswith(f"{name}/")), None)
            info.update(condition=condition, name=f"{condition or ''}/{image.parent.name}/{image.name}".lstrip("/"))
        return sorted(infos, key=lambda info: (info["condition"] or "", Path(info["img_path"]).name))

    def _frames(self, files: Mapping[str, Path]) -> dict[tuple[str, str], Path]:
        """This split's files by (condition, frame), sorted. The condition of a flat copy is ""."""
        frames = {}
        for stem, path in files.items():
            *parts, frame = stem.split("/")
            if self.split in parts:
                frames[next((part for part in parts if part in self.layout.conditions), ""), frame] = path
        return dict(sorted(frames.items()))


@DATASETS.register_module()
class GTA5Folders(StreetFolders):
    """The split `all` is the whole download, in which a frame that is there twice counts once.

    `train`, `val` and `test` need folders of their own, as RobustNet has, or the authors' `split.mat` in the root.
    """

    NAME = "gta5"

    def files(self, folder: Path, ending: str) -> dict[str, Path]:
        found = by_stem(self._split_folder(folder) or folder, ending)
        frames: dict[str, Path] = {}
        for stem in sorted(found, key=lambda stem: stem.count("/")):
            first = frames.setdefault(posixpath.basename(stem), found[stem])
            if first != found[stem] and first.stat().st_size != found[stem].stat().st_size:
                raise InputError(f"{first} and {found[stem]} are one frame of GTA5, but differ. Remove one.")
        return dict(sorted(frames.items()))

    def _split_folder(self, folder: Path) -> Path | None:
        names = dict(all=[], val=["val", "valid"]).get(self.split, [self.split])
        return next((folder / name for name in names if (folder / name).is_dir()), None)

    def list_images(self, folder: Path, label_folder: Path) -> list[dict]:
        check_choice("split", self.split, self.layout.counts)
        infos: list[dict] = [dict(info, fit_label=True) for info in super().list_images(folder, label_folder)]
        if self.split == "all" or self._split_folder(folder):
            return infos
        from scipy.io import loadmat
        from scipy.io.matlab import MatReadError

        path = folder.parent / "split.mat"
        if not path.is_file():
            raise NoPhotos(f"The split {self.split} needs {path}, a download of its own. Add it, or use the split all.")
        try:
            numbers = loadmat(path)[f"{self.split}Ids"].ravel().tolist()
        except (MatReadError, KeyError, OSError, ValueError, IndexError) as error:
            raise InputError(f"{path} gives no `{self.split}Ids` ({error}). Download it again.") from None
        by_number = {Path(info["name"]).stem: info for info in infos}
        stems = [f"{int(number):05}" for number in sorted(numbers)]
        refuse(f"{folder / stem}.png of {path} is missing. Restore it." for stem in stems if stem not in by_number)
        return [by_number[stem] for stem in stems]


@DATASETS.register_module()
class CamVidFolders(LaidOut):
    """The `CamVid` folder of the SegNet tutorial, split by drive and light.

    `train` is its training frames without the dusk drive 0001TP, `val` every third test frame of Seq05VD, and `dusk`
    the test frames of 0001TP. This is not CamVid's standard split. `held_out` is the last eighth of each drive of
    `train`, and `fit` the rest. `early_dusk` and `late_dusk` are the first and last 28 frames of `dusk`.
    """

    NAME = "camvid"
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

    def list_images(self, folder: Path, label_folder: Path) -> list[dict]:
        check_choice("split", self.split, self.layout.folders)
        infos = super().list_images(folder, label_folder)
        drives: dict[str, list[dict]] = defaultdict(list)
        for info in infos:
            drives[Path(info["name"]).name.partition("_")[0]].append(info)
        dusk = drives.pop("0001TP", [])
        day = [info for frames in drives.values() for info in frames]
        held_out = [info for frames in drives.values() for info in frames[len(frames) - len(frames) // 8 :]]
        splits = dict(train=day, fit=[info for info in day if info not in held_out], held_out=held_out, val=day[::3])
        return dict(splits, dusk=dusk, early_dusk=dusk[:28], late_dusk=dusk[-28:])[self.split]
