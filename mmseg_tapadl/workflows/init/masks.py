"""Finding the classes of masks that no file explains, from the values or colours that they hold."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmseg_tapadl.datasets.annotations.export import BACKGROUNDS, Item
from mmseg_tapadl.datasets.annotations.legends import VOC_BORDER, Legend, has_one_channel, voc_colour
from mmseg_tapadl.datasets.annotations.name_lists import NameList
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.labels import Colour, Numbers, is_grey, label_image
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.init.reading import infos_of, read_each
from mmseg_tapadl.workflows.init.values import name_values

Classes = dict[str, Colour | None]
_VOC_VALUES = {voc_colour(value): value for value in range(IGNORE + 1)}  # LabelMe paints with these too


def explain_masks(
    dataset: dict, listed: NameList, ignore: Sequence[str], first: int | None
) -> tuple[Classes, dict[str, Any]]:
    """The classes, and the data set's settings that say how the masks hold them.

    `first` is for `name_values`. `ignore` holds some of the names, or values.
    """
    every = list(range(IGNORE))
    infos = infos_of(dict(dataset, label_values=every), [str(value) for value in every])
    names, some = listed.names, [infos[index]["seg_map_path"] for index in evenly_spaced(len(infos), 100)]
    by_colour = bool(listed.colours) and (is_grey(listed.colours.values()) or not all(map(has_one_channel, some)))
    in_colour = by_colour or any(map(_is_colour, some))
    held = read_each(infos, _colours if in_colour else _values)
    pixels: Counter = Counter()
    for own in held:
        pixels.update(own)
    if not in_colour:
        values = _table(listed, pixels, ignore, first)
    elif by_colour:
        values = dict(listed.colours)
    elif not names:
        values = {"background" if not any(key) else "#{:02x}{:02x}{:02x}".format(*key): key for key in sorted(pixels)}
    elif pixels.keys() <= _VOC_VALUES.keys():
        numbered = _table(listed, {_VOC_VALUES[key]: count for key, count in pixels.items()}, ignore, first)
        values = {name: voc_colour(value) for name, value in numbered.items()}
    else:
        raise InputError(
            f"The masks in {dataset['data_root']} are in colour, so a list of names cannot say which is which. "
            "Put a labelmap.txt there, with a line such as `road:128,64,128::` for each class."
        )
    colours: Mapping = {key: key for key in values.values()} if in_colour else infos[0]["label_source"].colours or {}
    ignored = VOC_BORDER if in_colour else IGNORE
    known = {*values.values(), ignored}
    refuse(
        f"{info['seg_map_path']} holds the value {min(own.keys() - known)}, which none of the {len(names)} classes "
        "has. Name one more class, or ignore that value with --ignore. If the first name is for the value 1, add "
        "--first-value 1."
        for info, own in zip(infos, held, strict=True)
        if own.keys() - known
    )
    if not names and _is_smoothed(pixels):
        raise InputError(
            f"The masks, such as {infos[0]['seg_map_path']}, hold {len(pixels)} values, nearly all of them rare, as "
            "smoothed edges do. Export them without smoothing. If each value is a class, name them with --classes."
        )
    if len(values) - len(ignore) > IGNORE:
        raise InputError(
            f"The masks in {dataset['data_root']} hold {len(values)} values, and 255 classes are the limit."
        )
    if unknown := set(ignore) - values.keys():
        raise InputError(f"--ignore names {min(unknown)}, but the masks have only {', '.join(values)}.")
    dropped = {values[name] for name in ignore}
    kept = {name: value for name, value in values.items() if value not in dropped}
    classes = {"background" if name == "_background_" else name: colours.get(value) for name, value in kept.items()}
    if len(classes) < len(kept):
        raise InputError("The list of classes has both background and _background_. Remove or rename one.")
    if in_colour or kept != values:
        table = dict.fromkeys([*values.values(), *pixels], IGNORE) | dict(zip(kept.values(), every, strict=False))
        return classes, dict(label_table=list(table.items()))
    is_index = list(kept.values()) == every[: len(kept)] and pixels.keys() != {0, IGNORE}
    return classes, {} if is_index else dict(label_values=list(kept.values()))


def check_line_numbers(items: Sequence[Item], first: int | None) -> bool:
    """Refuse a label map whose lines may not count from 0, as they must to number masks. False if none does that."""
    masks, legends = defaultdict(list), {}
    for item in items:
        if isinstance(item.content, Legend) and item.content.by_line:
            masks[item.content.path].append(dict(seg_map_path=item.label, label_source=Numbers()))
            legends[item.content.path] = item.content.names
    for path, names in legends.items():
        found: Counter = Counter() if names[0] in BACKGROUNDS else sum(read_each(masks[path], _values), Counter())
        if name_values(names, found, first) != name_values(names, found, 0):
            raise InputError(
                f"The masks hold the numbers of the lines of {path}, which count from 0. Give each value its line, "
                "starting with `background:0,0,0::` if the first class has the value 1."
            )
    return bool(legends)


def _table(listed: NameList, found: Mapping[int, int], ignore: Sequence[str], first: int | None) -> dict[str, Any]:
    """Name -> value, in the order of the values. A value that `ignore` holds is its own name."""
    dropped = {name: int(name) for name in ignore if name.isdecimal() and name not in listed.names}
    if names := listed.values:
        unnamed = 0 in found and 0 not in (*names.values(), *dropped.values()) and "background" not in names
        if unnamed and set(found) <= {*range(len(names)), IGNORE}:
            name, value = next(iter(names.items()))
            raise InputError(
                f"The list of classes gives {name} the value {value}, and none the masks' value 0. Either 0 is the "
                "background: add the line `0 background`, or --ignore 0. Or the numbers are part of the names: "
                f"give --classes '0={name} {value}' and so on."
            )
        return ({"background": 0} if unnamed else {}) | dict(sorted(names.items(), key=lambda row: row[1])) | dropped
    kept = {value: count for value, count in found.items() if value not in dropped.values()}
    return name_values(listed.names, kept, first) | dropped


def _is_smoothed(pixels: Counter) -> bool:
    """Whether there are greys between black and white, in so many shades and so few pixels that they must be edges."""
    ends = [pixels[0], pixels[255]]
    return len(pixels) > 16 and min(ends) > 0 and sum(ends) > 0.9 * pixels.total()


def _is_colour(path: str) -> bool:
    try:
        image = label_image(path)
    except InputError:  # it is reported with all the others
        return False
    return image.mode in ("RGB", "RGBA") and bool(np.ptp(np.asarray(image)[..., :3], axis=2).any())


def _colours(info: dict) -> Counter:
    counts = label_image(info["seg_map_path"]).convert("RGB").getcolors(IGNORE)
    if counts is None:
        raise InputError(f"{info['seg_map_path']} has over 255 colours. Export the masks again without smoothing.")
    return Counter({colour: count for count, colour in counts})


def _values(info: dict) -> Counter:
    values, counts = np.unique(info["label_source"].values(info["seg_map_path"]), return_counts=True)
    if values[0] < 0 or values[-1] >= 2**16 or (values % 1).any():
        raise InputError(f"{info['seg_map_path']} must hold whole numbers from 0 to 65535. Export it again.")
    return Counter(dict(zip(values.astype(int).tolist(), counts.tolist(), strict=True)))
