"""Choosing the classes of an export, their colours, and what its unlabelled pixels become."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps

from mmseg_tapadl.datasets.annotations.export import BACKGROUNDS, Export, clean
from mmseg_tapadl.datasets.annotations.legends import voc_colour
from mmseg_tapadl.datasets.annotations.name_lists import parse_names, read_names
from mmseg_tapadl.datasets.annotations.shapes import Shapes
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.labels import Colour
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.init.masks import check_line_numbers, explain_masks
from mmseg_tapadl.workflows.init.plan import Plan, Request
from mmseg_tapadl.workflows.init.values import VOID

GAPS = "(unlabelled)"
# Those who label whole scenes leave thin gaps between the shapes. Those who label objects leave most of an image.
_MOST_GAPS = 0.25
_MOST_SOLID = 0.02  # the share of all pixels up to which wider areas count as gaps too


def choose_classes(export: Export, dataset: dict, request: Request) -> dict[str, Colour | None]:
    """The classes with any colours. It adds to `dataset` the settings that lead from the labels to them.

    Unless the user has a background class, unlabelled pixels get the first class, `GAPS`, until `settle_gaps`.
    """
    given, ignore = _given_names(request.classes), [clean(name) for name in request.ignore]
    bare = [item.label for item in export.items if item.content is None]
    if bare and len(bare) < len(export.items):
        raise InputError(f"No label map lies beside {bare[0]}, as one does beside other masks. Restore it.")
    held = {name for item in export.items if item.content for name in item.content.names}
    names = given or list(export.classes)
    typed = given == [clean(name) for name in request.classes or ()] and bool(given)
    listed = parse_names(names if held.isdisjoint(names) else [], typed)
    if bare or not held.isdisjoint(listed.names):
        names = listed.names[request.first_value == -1 :]
    if not given:
        ignore += [name for name in names if name.lower() in VOID and name not in ignore]
    if bare:
        found, settings = explain_masks(dataset, listed, ignore, request.first_value)
        dataset.update(settings, **dict(listed=list(export.classes)) if export.classes else {})
        return {name: export.classes.get(name) or listed.colours.get(name) or colour for name, colour in found.items()}
    if not check_line_numbers(export.items, request.first_value) and request.first_value is not None:
        raise InputError("--first-value is for masks of class numbers, and these labels name their classes. Drop it.")
    if export.has_gaps and not set(ignore).isdisjoint(BACKGROUNDS):
        raise InputError("To ignore the background, use `--unlabelled ignore` in place of --ignore.")
    if unknown := set(ignore) - held - set(names):
        raise InputError(f"--ignore names {min(unknown)}, but the labels have only {', '.join(sorted(held))}.")
    classes = {name: export.classes.get(name) for name in names if name not in (*ignore, "__ignore__")}
    if ignore:
        dataset["rename"] = [(name, None) for name in ignore]
    if export.has_gaps:
        drawn = held - {"_background_"} if isinstance(export.items[0].content, Shapes) else set()
        own = [name for name in classes if name.lower() in BACKGROUNDS and (name in given or name in drawn)]
        if own:
            dataset["unlabelled"] = None if request.unlabelled == "ignore" else own[0]
        else:
            dataset["unlabelled"] = GAPS
            classes = {GAPS: classes.get("background") or (0, 0, 0)} | {
                name: colour for name, colour in classes.items() if name not in BACKGROUNDS
            }
    if len(classes) > IGNORE:
        raise InputError(f"The labels have {len(classes)} classes, and 255 is the limit. Leave some out with --ignore.")
    return classes


def settle_gaps(plan: Plan, pixels: np.ndarray, thin: np.ndarray, request: Request) -> np.ndarray:
    """Ignore the class `GAPS`, or make it the background. It takes and gives the counts of `count_pixels`."""
    share, others = pixels[:, 0].sum() / pixels.sum(), np.count_nonzero(pixels[:, 1:-1].sum(0))
    thin_share, whole_scenes = thin.sum() / pixels.sum(), share < _MOST_GAPS and others > 1
    choice = request.unlabelled or ("ignore" if whole_scenes and share - thin_share < _MOST_SOLID else "background")
    if choice == "background":
        plan.dataset["unlabelled"] = plan.classes[0] = "background"
        plan.findings.append(f"{share:.0%} of the pixels have no label, and become a class. See `--unlabelled ignore`.")
        if whole_scenes and thin.any() and not request.unlabelled:
            plan.dataset["thin_gaps"] = "ignore"
            plan.findings.append(f"Thin gaps between shapes, which are {thin_share:.1%} of the pixels, are ignored.")
            return np.column_stack([pixels[:, 0] - thin, pixels[:, 1:-1], pixels[:, -1] + thin])
        return pixels
    plan.dataset["unlabelled"] = None
    del plan.classes[0], plan.palette[0]
    plan.findings.append(f"{share:.0%} of the pixels have no label, and are ignored. See `--unlabelled background`.")
    return np.column_stack([pixels[:, 1:-1], pixels[:, 0] + pixels[:, -1]])


def palette_of(classes: Mapping[str, Colour | None]) -> list[list[int]]:
    """The export's colours, and others for the classes that have none of their own."""
    twenty = [
        tuple(round(255 * part) for part in colormaps["tab20"](n)[:3]) for n in (*range(0, 20, 2), *range(1, 20, 2))
    ]
    spare = (colour for colour in (*twenty, *map(voc_colour, range(1, 512))) if colour not in classes.values())
    palette: list[Colour] = []
    for colour in classes.values():
        palette.append(colour if colour and colour not in palette else next(spare))
    return [list(colour) for colour in palette]


def _given_names(given: Sequence[str] | None) -> list[str]:
    if given and len(given) == 1 and (given[0].endswith(".txt") or Path(given[0]).is_file()):
        return read_names(Path(given[0]))
    names = [clean(name) for name in given or ()]
    if len(set(names)) < len(names) or "" in names:
        raise InputError("--classes must name each class once.")
    return names
