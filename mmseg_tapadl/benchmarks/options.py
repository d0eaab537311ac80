"""A benchmark's options. Its flags, Python keywords, entry key and identity are all derived from one dataclass."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from math import isfinite
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from mmseg_tapadl.description import digest, file_hashes, plain
from mmseg_tapadl.errors import InputError, check_choice, suggestion

Self = TypeVar("Self", bound="BaseOptions")
# An option's type -> what a value may be, and the words for that in an error.
_TYPES: dict[type, tuple[Any, str]] = {
    bool: (bool | np.bool_, "True or False"),
    int: (Integral | str, "a whole number"),
    float: (Real | str, "a number"),
    str: (str, "text"),
    Path: (PathLike | str, "a path"),
}


def option(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    choices: Collection[str] | None = None,
    harmless: bool = False,
    selects: bool = False,
) -> Any:
    """A field of a benchmark's `Options`. Its type is bool, int, float, str or Path, or a `Sequence` of one of them.

    The value is part of the benchmark's identity, so results with different values are never reused for each other or
    compared. A path counts by the content of its file or folder.

    Args:
        default: the value when the option is not given.
        help: what `mmseg-tapadl test --help` says of it.
        least: the lowest number that is allowed.
        choices: the texts that are allowed.
        harmless: it cannot change a score, so it is left out of the identity.
        selects: it chooses images or sets, which the identity holds in its place.
    """
    metadata = dict(help=help, least=least, choices=choices, harmless=harmless, selects=selects)
    return field(default=default, metadata=metadata)


class Option(NamedTuple):
    """One field of an `Options` class. `many` says that it takes a list."""

    name: str
    type: type
    many: bool
    default: Any
    help: str = ""
    least: float | None = None
    choices: Collection[str] | None = None
    harmless: bool = False
    selects: bool = False

    def convert(self, value: Any) -> Any:
        """The checked value, from Python's or from the command line's text."""
        values = list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
        if not self.many:  # the flag takes a list if another benchmark's option of this name does
            return self._convert_one(values[0] if len(values) == 1 else value)
        if not values:
            raise InputError(f"{flag(self.name)} needs at least one value.")
        return tuple(map(self._convert_one, values))

    def _convert_one(self, given: Any) -> Any:
        accepted, words = _TYPES[self.type]
        if self.least is not None:
            words += f" of at least {self.least}"
        mistake = InputError(f"{flag(self.name)} must be {words}, not {given!r}.")
        if not isinstance(given, accepted) or (isinstance(given, bool) and self.type is not bool):
            raise mistake
        if self.type is Path and given == "":  # as from an unset shell variable, and not the current folder
            raise mistake
        try:
            value = self.type(given)
        except ValueError:
            raise mistake from None
        if (self.type is float and not isfinite(value)) or (self.least is not None and value < self.least):
            raise mistake
        if self.choices is not None:
            check_choice(flag(self.name), value, self.choices)
        return value


@dataclass(frozen=True)
class BaseOptions:
    """The base of every benchmark's `Options`. `unsupported` names inherited fields that do not apply to it."""

    unsupported: ClassVar[Collection[str]] = ()

    def __post_init__(self) -> None:
        for name, each in declared(type(self)).items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, each.convert(value))

    @classmethod
    def of(cls: type[Self], keywords: Mapping[str, Any]) -> Self:
        """The options from keywords, of which None means the default.

        An option of another benchmark is refused, since ignoring it would give another score than the one asked for.
        """
        known, given = declared(cls), {name: value for name, value in keywords.items() if value is not None}
        for name, value in given.items():
            if name not in known and value is not False:
                hint = suggestion(flag(name), [flag(other) for other in known]) or " Check --benchmark."
                raise InputError(f"{flag(name)} does not apply to this benchmark.{hint}")
        return cls(**{name: value for name, value in given.items() if name in known})

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = type(self)()
        values = {name: getattr(self, name) for name in declared(type(self))}
        return {name: value for name, value in values.items() if value != getattr(defaults, name)}

    def settings(self) -> dict[str, Any]:
        """The options that the identity holds by their values. Those that are None or False are left out."""
        counted = [name for name, each in declared(type(self)).items() if not (each.harmless or each.selects)]
        values = {name: _by_content(getattr(self, name)) for name in counted}
        return {name: value for name, value in values.items() if value is not None and value is not False}

    def variant(self) -> list[str]:
        """What tells this run's key in results.json from the benchmark's bare name, such as `split=night`."""
        left_out = [name for name, each in declared(type(self)).items() if each.harmless or each.type is Path]
        return variant({name: value for name, value in self.given().items() if name not in left_out})


def declared(options: type[BaseOptions]) -> dict[str, Option]:
    """The options that an `Options` class supports, by name."""
    if "__annotations__" in vars(options) and "__dataclass_fields__" not in vars(options):
        raise InputError(f"{options.__qualname__} needs the decorator @dataclass(frozen=True).")
    found, hints = {}, get_type_hints(options)
    for each in fields(options):
        kind = hints[each.name]
        if get_origin(kind) in (Union, UnionType):
            kind = next(part for part in get_args(kind) if part is not NoneType)
        many = get_origin(kind) in (Sequence, list, tuple)
        kind = get_args(kind)[0] if many else kind
        if kind not in _TYPES:
            raise InputError(f"The option `{each.name}` must be a bool, int, float, str or Path, or a Sequence of one.")
        if each.name not in options.unsupported:
            found[each.name] = Option(each.name, kind, many, each.default, **each.metadata)
    return found


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def variant(values: Mapping[str, Any]) -> list[str]:
    """Options as the parts of a key, with the switches last."""
    texts = {name: ",".join(map(str, own)) if isinstance(own, list) else own for name, own in plain(values).items()}
    switches = [name for name, text in texts.items() if text is True]
    return [*(f"{name}={text}" for name, text in texts.items() if text is not True), *switches]


def _by_content(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_by_content(item) for item in value]
    if not isinstance(value, Path):
        return value
    files = sorted(file for file in value.rglob("*") if file.is_file()) if value.is_dir() else [value]
    return digest([[file.relative_to(value).as_posix() for file in files], file_hashes(files)])
