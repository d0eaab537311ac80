"""A published street set, whose classes and splits are known."""

import re
from pathlib import Path

from mmseg_tapadl.datasets.annotations.name_lists import find_names, parse_names
from mmseg_tapadl.datasets.images import IGNORE, photo_size
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.search import evenly_spaced, photos_below
from mmseg_tapadl.datasets.table import LAYOUTS, Layout, dataset_config, recognise
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.init.plan import Plan, Request

PUBLISHED = [name for name in LAYOUTS if name != "own folders"]
# A user's own folders can look just like these sets, so the path must name them too.
_LOOK_ALIKES = {"gta5": "gta", "mapillary-robustnet": "mapillary", "mapillary-rein": "mapillary"}
# Layout's title -> how the names of its images begin, where they have no ending of their own.
_NAMES = {"CamVid": r"(0001TP|0006R0|0016E5|Seq05VD)_", "BDD100K": r"[0-9a-f]{8}-[0-9a-f]{8}\.", "GTA5": r"\d{5}\."}


def find_published(root: Path) -> str | None:
    """The set whose folders and file names `root` has."""
    names = [name for name in PUBLISHED if _LOOK_ALIKES.get(name, "") in root.name.lower()]
    found = {name: top for name, top in recognise(root, names).items() if _has_its_images(LAYOUTS[name], top)}
    if len(found) > 1:
        raise InputError(f"{root} could be {' or '.join(found)}. Choose one with --format.")
    return next(iter(found), None)


def _has_its_images(layout: Layout, top: Path) -> bool:
    start = _NAMES.get(layout.title, "")
    endings = tuple(ending.lower() for ending in layout.image_endings)
    return any(re.match(start, path.name) and path.name.lower().endswith(endings) for path in photos_below(top))


def _doubt(train: Samples, top: Path, root: Path) -> str | None:
    """What says that the labels hold other classes than the published ones."""
    listed = find_names(top, root)
    if listed and not {name.lower() for name in parse_names(listed[1]).names}.issuperset(train.classes[:5]):
        return f"{listed[0]} names other classes"
    labels = (load_label(train.infos[index], len(train.classes)) for index in evenly_spaced(len(train), 16))
    return "its labels hold none of that set's classes" if all((label == IGNORE).all() for label in labels) else None


def plan_published(name: str, root: Path, request: Request) -> Plan:
    layout, usual = LAYOUTS[name], Request(request.data, request.out, request.format)
    if given := [key for key, value in vars(request).items() if value != getattr(usual, key)]:
        raise InputError(
            f"--{given[0].replace('_', '-')} does not apply to {layout.title}, which is read as published."
        )
    if (
        layout.counts
        and layout.counts.keys() <= {layout.split}
        and not layout.image_folder(layout.find(root) or root, "train").is_dir()
    ):
        raise InputError(
            f"{root} has no labelled training images of {layout.title}. Score on it with `test --benchmark {name}`."
        )
    dataset = dataset_config(name, root)
    del dataset["split"]
    train, val = (Samples(dict(dataset, split=split)) for split in ("train", "val"))
    doubt = None if request.format else _doubt(train, layout.find(root) or root, root)
    if doubt:
        raise InputError(
            f"{root} looks like {layout.title}, but {doubt}. Choose `--format {name}` for the published classes, or "
            "`--format masks` with --photos and --labels for your own."
        )
    sizes = [photo_size(train.infos[index]["img_path"]) for index in evenly_spaced(len(train), 64)]
    findings = [f"{len(train)} images for training and {len(val)} for validation, with {len(train.classes)} classes."]
    return Plan(f"the {layout.title} layout", dataset, train.classes, train.palette, sizes, findings=findings)
