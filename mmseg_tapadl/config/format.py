"""Where we read, merge and print configs otherwise than MMEngine. Other code in the process keeps MMEngine's rules."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from mmengine.config import Config
from mmengine.config import config as config_module

# What the shipped configs spell out for the stock TAP and ADL.
_STOCK: dict[str, dict] = dict(
    tap=dict(type="TokenAwarePooling", num_branches=4),
    adl=dict(type="AttentionDiversificationLoss", loss_weight=1.0, threshold=2.0, variant="paper"),
)
_mmengine_merge = Config._merge_a_into_b
_lock = threading.RLock()


class LoadedConfig(Config):
    """A `Config` as `load_config` returns it, which goes on merging by our rules and can be printed and read back."""

    def merge_from_dict(self, *args: Any, **options: Any) -> None:
        with our_rules():
            super().merge_from_dict(*args, **options)

    @property
    def pretty_text(self) -> str:
        """Reading a config fills in `{{ fileDirname }}` and its like, also in a class name. Only strings hold `{{`."""
        return super().pretty_text.replace("{{", r"\x7b\x7b")


@contextmanager
def our_rules() -> Iterator[None]:
    """MMEngine calls these two by their full names, so a subclass cannot override them."""
    with (
        _lock,
        mock.patch.object(Config, "_merge_a_into_b", staticmethod(_merge)),
        mock.patch.object(config_module, "open", _open, create=True),
    ):
        yield


def _open(file: Any, mode: str = "r", encoding: str | None = None, **options: Any) -> Any:
    """Windows editors write a byte-order mark, and Python accepts it, but no release of MMEngine does."""
    return open(file, mode, encoding="utf-8-sig" if (mode, encoding) == ("r", "utf-8") else encoding, **options)


def _merge(child: dict, base: Any, *args: Any, **options: Any) -> Any:
    """Two merges for which every release of MMEngine wants `_delete_`.

    A dict may switch on what a base has set to None. And a `tap` or `adl` of another `type` keeps its own defaults,
    where it would silently inherit the stock class's.
    """
    if not isinstance(base, dict):
        return _mmengine_merge(child, base, *args, **options)
    base = base.copy()
    for key, value in child.items():
        if isinstance(value, dict) and key in base:
            old, usual = base[key], _STOCK.get(key)
            if old is None:
                base[key] = {}
            elif usual and isinstance(old, dict) and _is_stock(old, usual) and not _is_stock(value, usual):
                base[key] = {name: item for name, item in old.items() if (name, item) not in usual.items()}
    return _mmengine_merge(child, base, *args, **options)


def _is_stock(settings: dict, usual: dict) -> bool:
    return settings.get("type", usual["type"]) == usual["type"]
