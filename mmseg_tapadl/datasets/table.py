"""Every layout that we read, as one row each. `folders.py` reads a row, and the commands take their choices here."""

import glob
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets import cityscapes
from mmseg_tapadl.datasets.search import find_root, matches, only
from mmseg_tapadl.errors import InputError


@dataclass(frozen=True)
class Layout:
    """Where a data set keeps its files. Below their folders, an image and its label differ only in their endings."""

    title: str
    images: str  # the folder below the root, in which {} stands for the split
    labels: Sequence[str]  # likewise, as globs. The first that exists is read
    markers: Sequence[str]  # globs that match in the root. The first tells this layout from the others
    unless: Sequence[str] = ()  # globs that match in a look-alike
    named: str = ""  # a word that the root's path must hold to be recognised, where users' own folders look the same
    variants: Sequence[Mapping[str, Any]] = ()  # other arrangements of the set, each as the fields that differ
    image_endings: Sequence[str] = ("",)  # "" is any suffix. With several, each label has an image of each
    # Ending -> stored value -> class, or None for files that hold classes. Where there are both, the last is read.
    label_endings: Mapping[str, Mapping[int, int] | None] = field(default_factory=lambda: {"": None})
    label_palette: str | None = None
    type: str = "StreetFolders"  # the registered class that reads it
    split: str = "val"  # the one that papers score
    folders: Mapping[str, str] = field(default_factory=dict)  # split -> its folder, where the two differ
    conditions: Mapping[str, str] = field(default_factory=dict)  # name -> a pattern for its images
    withheld: bool = False  # the test split has no public labels
    server: bool = False  # `submit` writes its zip
    # What the download holds: images per split, their (width, height) if all have one, and their names' form.
    counts: Mapping[str, int] = field(default_factory=dict)
    size: tuple[int, int] | None = None
    names: str = ".*"  # a regular expression for "<split>:<file name>"
    # Split -> the images that the download holds at another size than their labels, and that are then left out.
    misfits: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def arrangements(self) -> list["Layout"]:
        return [self, *(replace(self, variants=(), **changes) for changes in self.variants)]

    def locate(self, folder: str | Path, split: str) -> tuple["Layout", Path] | None:
        """The arrangement that a folder holds, and its root. Of several, it is the first with the split's labels."""
        return _with_labels(((each, each.find(folder)) for each in self.arrangements()), split)

    def find(self, root: str | Path) -> Path | None:
        """The folder that holds the layout, given one that may be a level or more off."""
        tops = [place.partition("/")[0] for place in (self.images, self.labels[0])]
        inner = sorted({top.format(name) for top in tops for name in self.folders.values() or [self.split]})
        return find_root(root, self.markers, inner, self.unless)

    def image_folder(self, root: Path, split: str) -> Path:
        return root / self.images.format(self.folders.get(split, split))

    def label_folder(self, root: Path, split: str) -> Path:
        """Beside the images, or beside their root where each zip was unpacked into a folder of its own."""
        folder = self.folders.get(split, split)
        top, name = self.labels[0].format(folder).partition("/")[0], self.images.partition("/")[0].partition("_")[0]
        if not (root / top).is_dir() and root.name.startswith(f"{name}_"):
            found = matches(root.parent, f"{top}*/{top}") or matches(root.parent, top)
            root = only(found, root.parent).parent if found else root
        for place in self.labels:
            if paths := sorted(glob.glob(f"{place.format(glob.escape(folder))}/", root_dir=root)):
                return only([root / path for path in paths], root)
        return root / self.labels[0].format(folder)


def _with_labels(candidates: Iterable[tuple[Layout, Path | None]], split: str) -> tuple[Layout, Path] | None:
    first = None
    for layout, root in candidates:
        if root and layout.label_folder(root, split).is_dir():
            return layout, root
        if root and not first:
            first = layout, root
    return first


def _either_ids(kind: str) -> dict[str, Mapping[int, int] | None]:
    return {f"_{kind}_labelIds.png": cityscapes.LABEL_ID_TO_CLASS, f"_{kind}_labelTrainIds.png": None}


_FULL_HD = (1920, 1080)
_DARK_ZURICH = ("rgb_anon/val/night", "rgb_anon/test/night")
_BETAS = ("0.005", "0.01", "0.02")
_GTA5_LABELS = [f"{'[0-9]' * 5}{ending}.[pP][nN][gG]" for ending in ("", "_labelTrainIds")]
_CITYSCAPES = Layout(
    "Cityscapes",
    images="leftImg8bit/{}",
    labels=["gtFine/{}"],
    markers=["leftImg8bit"],
    unless=["leftImg8bit/test/night", "leftImg8bit/test_extra"],  # Nighttime Driving and Foggy Driving
    image_endings=["_leftImg8bit.png"],
    label_endings=_either_ids("gtFine"),
    type="CityscapesFolders",
    withheld=True,
    server=True,
    counts=dict(train=2975, val=500, test=1525),
    size=(2048, 1024),
    names=r"(?:train:[a-z-]+|val:(?:frankfurt|lindau|munster)|test:(?:berlin|bielefeld|bonn|leverkusen|mainz|munich))"
    r"_\d{6}_\d{6}_leftImg8bit.*",
)
_FOGGY = replace(
    _CITYSCAPES,
    title="Foggy Cityscapes",
    images="leftImg8bit_foggy/{}",
    markers=["leftImg8bit_foggy"],
    unless=(),
    image_endings=[f"_leftImg8bit_foggy_beta_{beta}.png" for beta in _BETAS],
    type="StreetFolders",
    conditions={f"beta_{beta}": f"*_beta_{beta}.*" for beta in _BETAS},
    server=False,
    counts={split: count * len(_BETAS) for split, count in _CITYSCAPES.counts.items()},
)
_MAPILLARY = Layout(
    "Mapillary Vistas (RobustNet's mapping)",
    images="{}/images",
    labels=["{}/v1.2/labels", "{}/labels"],
    markers=["validation/images", "training/images"],
    label_endings={".png": cityscapes.MAPILLARY_AS_ROBUSTNET},
    label_palette="indices",
    folders=dict(train="training", val="validation", test="testing"),
    withheld=True,
    counts=dict(train=18000, val=2000),
)

LAYOUTS = {
    "cityscapes": _CITYSCAPES,
    "acdc": Layout(
        "ACDC",
        images="rgb_anon",
        labels=["gt"],
        markers=["rgb_anon"],
        unless=_DARK_ZURICH,
        image_endings=["_rgb_anon.png"],
        label_endings=_either_ids("gt"),
        type="ACDCFolders",
        conditions={name: name for name in ("fog", "night", "rain", "snow")},
        withheld=True,
        server=True,
        counts=dict(train=1600, val=406, test=2000),
        size=_FULL_HD,
        names=r"\w+:G[A-Z0-9]+_frame_\d+_rgb_anon\.png",
    ),
    "dark-zurich": Layout(
        "Dark Zurich",
        images="rgb_anon/{}/night",
        labels=["gt/{}/night"],
        markers=_DARK_ZURICH,
        unless=["rgb_anon/*/fog"],  # ACDC, sorted by split first
        image_endings=["_rgb_anon.png"],
        label_endings=_either_ids("gt"),
        withheld=True,
        counts=dict(val=50),
        size=_FULL_HD,
        names=r"val:GOPR0356_.*",
    ),
    "nighttime-driving": Layout(
        "Nighttime Driving",
        images="leftImg8bit/{}/night",
        labels=["gtCoarse_daytime_trainvaltest/{}/night"],
        markers=["leftImg8bit/test/night"],
        image_endings=["_leftImg8bit.png"],
        label_endings=_either_ids("gtCoarse"),
        split="test",
        counts=dict(test=50),
        size=_FULL_HD,
    ),
    "foggy-cityscapes": _FOGGY,
    "foggy-cityscapes-dbf": replace(
        _FOGGY, title="Foggy Cityscapes DBF", images="leftImg8bit_foggyDBF/{}", markers=["leftImg8bit_foggyDBF"]
    ),
    "bdd100k": Layout(
        "BDD100K",
        images="images/10k/{}",
        labels=["labels/sem_seg/masks/{}", "labels/{}", "../bdd100k_*/labels/{}"],  # the last in a zip's own folder
        markers=["images/10k"],
        variants=[
            dict(images="10k/{}", markers=["10k/val", "10k/train", "10k/test"]),
            dict(images="images/{}", labels=["labels/{}"], markers=["labels/*/*_train_id.png"]),  # the older seg/
        ],
        label_endings={"_train_id.png": None, "": None},
        withheld=True,
        counts=dict(train=7000, val=1000),
        size=(1280, 720),
        misfits=dict(
            train=["3d581db5-2564fb7e", "52e3fd10-c205dec2", "781756b0-61e0a182", "78ac84ba-07bd30c2"],
            val=["80a9e37d-e4548ac1", "9342e334-33d167eb"],
        ),
    ),
    "mapillary-robustnet": _MAPILLARY,
    "mapillary-rein": replace(
        _MAPILLARY, title="Mapillary Vistas (Rein's mapping)", label_endings={".png": cityscapes.MAPILLARY_AS_REIN}
    ),
    "muses": Layout(
        "MUSES",
        images="frame_camera/{}",
        labels=["gt_semantic/{}"],
        markers=["frame_camera"],
        image_endings=["_frame_camera.png"],
        label_endings=_either_ids("gt"),
        conditions={
            f"{weather}_{time}": f"{weather}/{time}"
            for weather in ("clear", "fog", "rain", "snow")
            for time in ("day", "night")
        },
        withheld=True,
        counts=dict(val=250),
        size=_FULL_HD,
    ),
    "gta5": Layout(
        "GTA5",
        images="images",
        labels=["labels"],
        markers=[f"labels/{_GTA5_LABELS[0]}"],
        variants=[
            dict(markers=[f"labels/{_GTA5_LABELS[1]}"]),
            *(dict(markers=[f"labels/{up}{name}"], named="gta") for up in ("*/", "*/*/") for name in _GTA5_LABELS),
        ],
        label_endings={"_labelTrainIds.png": None, ".png": cityscapes.GTA5_ID_TO_CLASS},
        label_palette="indices",
        type="GTA5Folders",
        split="all",
        counts=dict(all=24966, train=12403, val=6382, test=6181),
    ),
    "camvid": Layout(
        "CamVid",
        images="{}",
        labels=["{}annot"],
        markers=["trainannot", "testannot"],
        label_endings={"": {value: value for value in range(11)} | {11: 255, 255: 255}},
        type="CamVidFolders",
        folders=dict.fromkeys(["train", "fit", "held_out"], "train")
        | dict.fromkeys(["val", "dusk", "early_dusk", "late_dusk"], "test"),
    ),
    "own folders": Layout(
        "own folders",
        images="images/{}",
        labels=["annotations/{}"],
        markers=["annotations", "images"],
        type="PlainFolders",
    ),
}
STREET_SETS = tuple(name for name in LAYOUTS if name not in ("camvid", "own folders"))  # with Cityscapes' classes


def dataset_config(name: str, root: str | Path | None = None) -> dict[str, Any]:
    """The config of a row's scored split, without a pipeline."""
    layout = LAYOUTS[name]
    named = dict(layout=name) if layout.type == "StreetFolders" else {}
    return dict(type=layout.type, **named, data_root=str(root or f"data/{name}"), split=layout.split)


def layout_of(dataset: Mapping[str, Any]) -> str | None:
    """The name of the row that a data set's config reads, if any."""
    kind = type_name(dataset)
    if kind == "StreetFolders":
        return dataset.get("layout")
    return next((name for name, layout in LAYOUTS.items() if layout.type == kind), None)


def recognise(folder: str | Path, names: Collection[str] = LAYOUTS) -> dict[str, Path]:
    """Name -> root, for the layouts at or below a folder."""
    return {name: found[1] for name in names if (found := _recognise(LAYOUTS[name], folder))}


def find_sets(folder: str | Path) -> dict[str, Path]:
    """Name -> root, for every street set below a folder that has the split that papers score."""
    roots = {}
    for name in STREET_SETS:
        try:
            found = _recognise(LAYOUTS[name], folder)
        except InputError:  # reading this set will say what is wrong with it, and the others can still be scored
            roots[name] = Path(folder)
            continue
        if found and found[0].image_folder(found[1], found[0].split).is_dir():
            roots[name] = found[1]
    if not roots:
        raise InputError(f"{folder} holds none of {', '.join(STREET_SETS)}. Point --data-root at the downloads.")
    return roots


def _recognise(layout: Layout, folder: str | Path) -> tuple[Layout, Path] | None:
    found = ((each, replace(each, markers=each.markers[:1]).find(folder)) for each in layout.arrangements())
    return _with_labels(((each, root) for each, root in found if each.named in str(root).lower()), layout.split)
