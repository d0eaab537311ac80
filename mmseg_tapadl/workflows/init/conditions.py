"""Choosing the `conditions` of a data set: those that the user names, or those that the images' paths name."""

import glob
import re
from collections import defaultdict
from collections.abc import Sequence

from mmseg_tapadl.datasets.conditions import OTHER, declare

_WORDS = {
    *("day", "daytime", "daylight", "night", "nighttime", "dark", "dusk", "dawn", "twilight", "morning", "evening"),
    *("clear", "sun", "sunny", "cloudy", "overcast", "rain", "rainy", "fog", "foggy", "snow", "snowy", "haze", "wet"),
    *("dry", "indoor", "outdoor", "summer", "winter"),
}
Patterns = dict[str, list[str]]


def choose_conditions(names: Sequence[str], given: Sequence[str] | None) -> Patterns:
    """Each of `given` is a folder's name or `name=pattern`. "subfolders" takes all the outermost folders."""
    patterns = defaultdict(list)
    if given is None:
        found = _by_folder(names) or _by_file_name(names)
        return found if len(set(conditions_of(names, found))) > 1 else {}
    parts = [each.partition("=") for each in given]
    if list(given) == ["subfolders"]:
        parts = sorted({(name.partition("/")[0], "", "") for name in names if "/" in name}) or parts
    for name, _, pattern in parts:
        patterns[name].append(pattern or glob.escape(name))
    declare([dict(name=name) for name in names], patterns, "the data", all_needed=True)
    return dict(patterns)


def conditions_of(names: Sequence[str], patterns: Patterns) -> list[str]:
    infos = [dict(name=name) for name in names]
    declare(infos, patterns, "the data", all_needed=False)
    return [info.get("condition", OTHER) for info in infos]


def _by_folder(names: Sequence[str]) -> Patterns:
    """Folders such as `night`, `Night_2` or `night-rain`. Of nested ones, the outermost counts."""
    found = defaultdict(set)
    for path in {name.rpartition("/")[0] for name in names}:
        for folder in path.split("/"):
            words = re.findall(r"[^\W\d_]+", folder.lower())
            if words and _WORDS.issuperset(words):
                found["_".join(words)].add(glob.escape(folder))
                break
    return {name: sorted(found[name]) for name in sorted(found)}


def _by_file_name(names: Sequence[str]) -> Patterns:
    """Files such as `night_01.jpg`, if every image has just one such word. Some tools export no folders."""
    found = defaultdict(set)
    for name in names:
        words = [word for word in re.findall("[A-Za-z]+", name.rpartition("/")[2]) if word.lower() in _WORDS]
        if len(words) != 1:
            return {}
        start = "" if name.rpartition("/")[2].startswith(words[0]) else "*[!A-Za-z]"
        found[words[0].lower()].add(f"{start}{words[0]}[!A-Za-z]*")
    return {name: sorted(found[name]) for name in sorted(found)}
