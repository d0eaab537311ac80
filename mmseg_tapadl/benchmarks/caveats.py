"""Everything that a reader must know before quoting a score, in one table."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mmseg_tapadl.corruptions import GROUPS

_IDLE = 0.01  # the share of active rows below which ADL has next to no gradient


class Caveat(NamedTuple):
    """A reason why a score may mislead.

    It applies to an entry for which `test` returns a true value, and that value fills the braces in `sentence`.
    `label` is the short form, for a row's status or a column's heading. One `of_the_data` holds for every model.
    """

    test: Callable[[Mapping[str, Any]], Any]
    label: str
    sentence: str
    of_the_data: bool = False


def _training(key: str) -> Callable[[Mapping[str, Any]], Any]:
    return lambda entry: entry["training"].get(key)


def _why_unofficial(entry: Mapping[str, Any]) -> str | None:
    return None if entry["dataset"]["name"] == "own folders" else entry["dataset"]["why_unofficial"]


def _left_out(entry: Mapping[str, Any]) -> str:
    left_out = entry["dataset"].get("left_out") or {}
    return "{}, such as {} ({})".format(len(left_out), *next(iter(left_out.items()))) if left_out else ""


def _resembled(entry: Mapping[str, Any]) -> str:
    scored = {name.partition("/")[0] for name in entry["sets"] if "/" in name}
    groups = {group for group, names in GROUPS.items() if scored & set(names)}
    if "low_light" in scored:  # a change of brightness, and noise
        groups |= {"digital", "noise"}
    return ", ".join(group for group in entry["training"].get("resembles", ()) if group in groups)


def _adl_is_idle(entry: Mapping[str, Any]) -> bool:
    active = entry["training"].get("adl_active")
    return active is not None and active < _IDLE


CAVEATS = (
    Caveat(
        lambda entry: entry["partial"],
        "partial",
        "This result is partial: it leaves out images, or departs from the protocol's sets.",
        of_the_data=True,
    ),
    Caveat(
        lambda entry: entry["settings"].get("tta"),
        "TTA",
        "The scores are with test-time augmentation.",
        of_the_data=True,
    ),
    Caveat(
        lambda entry: any(score["estimated"] for score in entry["layout"]["scores"].values()),
        "estimate",
        "This is an estimate from a share of the corrupted images. Quote the full protocol's score in its place.",
        of_the_data=True,
    ),
    Caveat(_why_unofficial, "", "This is not an official set: {}.", of_the_data=True),
    Caveat(_left_out, "", "Images that cannot be scored were left out: {}.", of_the_data=True),
    Caveat(
        lambda entry: (entry["model"].get("masks") or {}).get("tta"),
        "TTA",
        "These masks were predicted with test-time augmentation.",
    ),
    Caveat(lambda entry: entry["settings"].get("amp"), "AMP", "Scored in mixed precision."),
    Caveat(lambda entry: entry["model"].get("precision") == "int8", "INT8", "Scored with INT8 quantisation."),
    Caveat(lambda entry: entry["model"].get("weight_set") == "averaged", "", "Scored with averaged weights."),
    Caveat(
        _training("labelled_photos"),
        "trained on these images",
        "The model was trained on {} of these images with their labels, so the score flatters it.",
    ),
    Caveat(
        _training("taught_photos"),
        "trained on these images",
        "The model was trained on {} of these images, without their labels.",
    ),
    Caveat(
        _training("teacher_photos"),
        "teacher trained on these images",
        "The teacher that made the model's pseudo-labels was trained on {} of these images.",
    ),
    Caveat(
        _training("chose_checkpoint"),
        "chose the checkpoint",
        "These images chose this checkpoint as the best of its run, so the score flatters it.",
    ),
    Caveat(
        _training("calibration_photos"),
        "calibrated on these images",
        "The temperature was fitted on {} of these images, so the calibration error flatters it.",
    ),
    Caveat(
        _resembled,
        "trained on similar corruptions",
        "Training resembled these groups of corruptions, so they are not unseen: {}.",
    ),
    Caveat(_adl_is_idle, "", f"ADL acted on under {_IDLE:.0%} of the queries at the end of training."),
)


def applicable(entry: Mapping[str, Any]) -> list[Caveat]:
    """The caveats of an entry, with their sentences filled in."""
    return [each._replace(sentence=each.sentence.format(value)) for each in CAVEATS if (value := each.test(entry))]


def caveats(entry: Mapping[str, Any]) -> list[str]:
    return [each.sentence for each in applicable(entry)]
