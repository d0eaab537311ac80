"""What our backbones have in common."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from mmengine.model import BaseModule

from mmseg_tapadl.checkpoints import strict_pretrained
from mmseg_tapadl.errors import InputError, check_choice

Arch = TypeVar("Arch")


class Backbone(BaseModule):
    """Initialised by its constructor. A `Pretrained` file goes through our loader in any MMEngine model."""

    def init_weights(self) -> None:
        with strict_pretrained(self):
            super().init_weights()


def choose_arch(arch: str | Mapping[str, Any], table: Mapping[str, Arch]) -> Arch:
    """A size by its name in `table`, or one of the user's own as a dict of the same dataclass's fields."""
    if not isinstance(arch, Mapping):
        check_choice("backbone.arch", arch, table)
        return table[arch]
    kind: Any = type(next(iter(table.values())))
    try:
        return kind(**arch)
    except TypeError:
        names = ", ".join(field.name for field in fields(kind))
        raise InputError(f"backbone.arch={dict(arch)} must have the keys {names}.") from None
