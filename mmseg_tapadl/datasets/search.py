"""Finding a data set's files, as archivers, file servers and editors leave them."""

import codecs
import glob
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.images import PHOTO_SUFFIXES
from mmseg_tapadl.errors import InputError

# How the names begin that operating systems and file servers leave behind.
LITTER = (".", "@eaDir", "__MACOSX", "#recycle", "lost+found", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db")
_DEPTH = 3


def walk(folder: str | Path) -> list[str]:
    """The path from `folder` of every file below it, but for litter, in sorted order. Links are followed.

    What cannot be listed is refused, since its files would be missed. A `folder` that does not exist has no files.
    The paths are text with forward slashes, as a million `Path`s would take seconds to make.
    """
    return list(_walk(os.fspath(folder), "", frozenset())) if os.path.lexists(folder) else []


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that is being listed
        return
    try:
        with os.scandir(folder) as entries:
            kept = [(nfc(entry.name), entry.name, _is_folder(entry)) for entry in entries if not is_litter(entry.name)]
    except NotADirectoryError:
        return
    except OSError as error:
        raise InputError(
            f"The folder {folder} cannot be read ({error.strerror}), so its files would be missed. "
            "Make it readable, or move it away."
        ) from None
    for _, name, is_folder in sorted(kept):
        if is_folder:
            yield from _walk(os.path.join(folder, name), f"{prefix}{name}/", above | {real})
        else:
            yield prefix + name


def _is_folder(entry: os.DirEntry) -> bool:
    """A broken link without a suffix counts as one, such as that to a disk which is not mounted."""
    if entry.is_symlink() and not os.path.exists(entry.path):
        return "." not in entry.name
    return entry.is_dir()


def describe_left_out(names: Iterable[str]) -> str:
    """A sentence that counts and names the files of a `walk` that were not used, or "" if there are none."""
    kinds = defaultdict(list)
    for name in names:
        kinds[os.path.dirname(name), os.path.splitext(name)[1].lower()].append(name)
    ranked = sorted(kinds.items(), key=lambda kind: (kind[0][1] not in PHOTO_SUFFIXES, -len(kind[1])))
    parts = [own[0] + (f" and {len(own) - 1} more beside it" if own[1:] else "") for _, own in ranked[:6]]
    if rest := sum(len(own) for _, own in ranked[6:]):
        parts.append(f"{rest} others")
    count = sum(map(len, kinds.values()))
    return f"Left out {count} {'file' if count == 1 else 'files'}: {'; '.join(parts)}." if count else ""


def find_root(
    root: str | Path, markers: Sequence[str], folders: Sequence[str] = (), unless: Sequence[str] = ()
) -> Path | None:
    """The nearest folder at or below `root` in which one of the globs `markers` matches, and none of `unless`.

    It looks above `root` only when that is one of the layout's own `folders`, so it never takes a neighbour's data.
    """
    root = Path(os.path.abspath(root))
    searches = [(root, ["*/" * depth]) for depth in range(_DEPTH + 1)]
    if root.is_dir() and any(root.name == name or root.name.startswith(f"{name}_") for name in folders):
        searches += [(root.parent, [""]), (root.parent, [f"{name}_*/" for name in folders])]  # a zip's own folder
    for start, levels in searches:
        for marker in markers:
            found = [path.parents[marker.count("/")] for level in levels for path in matches(start, level + marker)]
            if found := [path for path in dict.fromkeys(found) if not any(matches(path, no) for no in unless)]:
                return only(found, root)
    return None


def only(found: Sequence[Path], root: Path) -> Path:
    for other in found:
        if other.resolve() != found[0].resolve():
            raise InputError(f"{root} holds both {found[0]} and {other}. Point --data-root at one data set.")
    return found[0]


def matches(folder: Path, pattern: str) -> list[Path]:
    """Sorted paths under `folder`, with the file's suffix in any case.

    It passes over folders that cannot be read, so list a data set with `walk`.
    """
    stem, suffix = os.path.splitext(pattern)
    if suffix[1:].isalpha():
        pattern = f"{stem}.{''.join(f'[{letter}{letter.swapcase()}]' for letter in suffix[1:])}"
    return sorted(folder / path for path in glob.glob(pattern, root_dir=folder, recursive=True) if not is_litter(path))


def photos_below(folder: Path) -> list[Path]:
    return sorted(folder / name for name in walk(folder) if name.lower().endswith(PHOTO_SUFFIXES))


def find_photos(places: str | Path | Sequence[str | Path], setting: str) -> list[str]:
    """Those in the files and folders that a user has named in `setting`."""
    files = []
    for place in map(Path, [places] if isinstance(places, str | Path) else places):
        found = [place] if place.is_file() else photos_below(place.expanduser())
        if not (photos := [str(file) for file in found if file.suffix.lower() in PHOTO_SUFFIXES]):
            raise InputError(f"{setting} names {place}, which holds no image. Save a video as frames first.")
        files += photos
    return files


def is_litter(relative: str) -> bool:
    return any(part.startswith(LITTER) for part in relative.split(os.sep))


def by_stem(folder: Path, ending: str = "") -> dict[str, Path]:
    """The images below `folder` by their relative path in NFC, less `ending` in any case, or else less any suffix."""
    found: dict[str, Path] = {}
    twice = []
    for path in photos_below(folder):
        if path.name.lower().endswith(ending.lower()):
            first = found.setdefault(nfc(path.relative_to(folder).as_posix())[: -len(ending or path.suffix)], path)
            if first != path:
                twice.append(f"{first} and {path} differ only in their suffix or accents. Remove or rename one.")
    refuse(twice)
    return found


def pair(
    photos: Mapping[str, Path], labels: Mapping[str, Path], label_folder: Path, ending: str = ".png"
) -> list[tuple[Path, Path]]:
    """Each image with its label. A label without an image is refused too, as the score would be another set's."""
    refuse(
        f"{label_folder / stem}{ending}, the label of {photo}, is missing. Restore it, or remove that image."
        for stem, photo in photos.items()
        if stem not in labels
    )
    refuse(
        f"The image that belongs to {label} is missing. Restore it, or remove that label too."
        for stem, label in labels.items()
        if stem not in photos
    )
    return [(photo, labels[stem]) for stem, photo in photos.items()]


def nfc(text: str) -> str:
    """macOS stores an accent as a character of its own, and other systems as part of its letter."""
    return unicodedata.normalize("NFC", text)


def existing(path: str | Path) -> str:
    """`path` with its accents spelt as on the disk, or unchanged if there is no such file."""
    if str(path).isascii() or os.path.exists(path):
        return str(path)
    folder, name = os.path.split(path)
    folder = existing(folder)
    spellings = (os.path.join(folder, unicodedata.normalize(form, name)) for form in ("NFC", "NFD"))
    return next(filter(os.path.exists, spellings), str(path))


def read_lines(path: str | Path, strip: bool = True) -> list[str]:
    """The lines of a user's text file. Blank ones are kept, so that an error can give a line's number."""
    try:
        data = Path(path).expanduser().read_bytes()
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). It must be a text file in UTF-8.") from None
    return [line.strip() if strip else line for line in text.splitlines()]


def evenly_spaced(count: int, most: int | None) -> Sequence[int]:
    """At most `most` of `range(count)`: the middle of each of as many equal stretches."""
    if most is None or most >= count:
        return range(count)
    if most < 1:
        raise InputError(f"`max_images` must be at least 1, not {most}.")
    return [(2 * step + 1) * count // (2 * most) for step in range(most)]
