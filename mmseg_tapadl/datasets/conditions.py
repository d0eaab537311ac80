"""Naming the conditions, such as day, night or rain, under which a data set's images were taken."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from mmseg_tapadl.datasets.search import nfc
from mmseg_tapadl.errors import InputError

OTHER = "other"  # for the images that no declared condition takes
UNKNOWN = "unknown"  # for an image whose data set has conditions, but does not tell its own
Rule = str | Sequence[str | Sequence] | Mapping[str, Any]


def places(rule: Rule | None) -> dict[str, Mapping[str, str]]:
    """Condition -> its own `data_root` or `split`, if the rule is of that kind."""
    if not isinstance(rule, Mapping) or not any(isinstance(place, Mapping) for place in rule.values()):
        return {}
    for name, place in rule.items():
        _check_name(name)
        if not isinstance(place, Mapping) or place.keys() - {"data_root", "split"}:
            raise InputError(
                f"`conditions.{name}` is {place!r}. Give every condition a pattern, or every condition a "
                "dict(data_root=..., split=...), in which either key may be left out."
            )
    return dict(rule)


def declare(infos: Sequence[dict], rule: Rule, where: str, all_needed: bool) -> None:
    """Give each info its `condition`, in place. If the rule takes no image at all, the split has no conditions."""
    paths = [nfc(info["name"]) for info in infos]
    if rule == "subfolders":
        found = [path.partition("/")[0] if "/" in path else OTHER for path in paths]
        if all_needed and not has_conditions(found):
            raise InputError(f'`conditions="subfolders"`, but the images of {where} are in no subfolders.')
    else:
        patterns = _patterns(rule)
        found = [next((name for name in patterns if _fits(path, patterns[name])), OTHER) for path in paths]
        if all_needed and (missing := [name for name in patterns if name not in found]):
            raise InputError(
                f"No image of {where} is left for the condition {missing[0]} ({', '.join(patterns[missing[0]])}). "
                f"The images have names such as {paths[0]}. Correct `conditions`."
            )
    if has_conditions(found):
        for info, condition in zip(infos, found, strict=True):
            info["condition"] = condition


def has_conditions(names: Iterable[str]) -> bool:
    """Whether a set is scored by condition. Images without one count as `other`, unless they are all that it has."""
    return any(name != OTHER for name in names)


def group(infos: Sequence[Mapping]) -> dict[str, list[int]]:
    """Condition -> the indices of its images. Empty for a data set that has no conditions."""
    groups: dict[str, list[int]] = {}
    for index, info in enumerate(infos):
        groups.setdefault(info.get("condition", OTHER) or UNKNOWN, []).append(index)
    return groups if has_conditions(groups) else {}


def _patterns(rule: Rule) -> dict[str, list[str]]:
    names = [rule] if isinstance(rule, str) else rule
    if not isinstance(names, Sequence | Mapping):
        raise InputError(f'`conditions` must be "subfolders", a list of folder names or a dict, not {rule!r}.')
    patterns = {}
    entries: Iterable[Any] = names.items() if isinstance(names, Mapping) else names
    for entry in entries:
        is_pair = isinstance(entry, list | tuple) and len(entry) == 2
        name, given = entry if is_pair else (entry, glob.escape(str(entry)))
        _check_name(name)
        patterns[name] = [nfc(str(each)) for each in (given if isinstance(given, list | tuple) else [given])]
    return patterns


def _fits(path: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern fits the end of the path, or some of its folders."""
    return any(fnmatchcase(f"/{path}/", f"*/{pattern.strip('/')}/*") for pattern in patterns)


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip(". ") or "/" in name or "\\" in name:
        raise InputError(f"{name!r} cannot name a condition in `conditions`. Use text without a slash.")
