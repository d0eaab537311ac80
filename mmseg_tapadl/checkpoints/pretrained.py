"""`Pretrained` init_cfgs through our loader. MMEngine's runs pickles, and accepts a file that fits nowhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from mmseg_tapadl.checkpoints.loading import load_part, load_weights, note_start
from mmseg_tapadl.checkpoints.reading import read_checkpoint, weights_of
from mmseg_tapadl.checkpoints.record import record_of
from mmseg_tapadl.config.keys import starts_from_file
from mmseg_tapadl.errors import InputError, check_choice

_SETTINGS = ("checkpoint", "prefix", "ema", "strict")


def initialise(model: Any) -> None:
    """`model.init_weights()` for any MMEngine model, with every `Pretrained` file read safely and strictly."""
    with strict_pretrained(model):
        model.init_weights()


@contextmanager
def strict_pretrained(model: nn.Module) -> Iterator[None]:
    """Hide the `Pretrained` entries from the `init_weights()` inside, and load their files after it.

    Beside `checkpoint` and `prefix`, an entry takes `ema`, which prefers a file's averaged weights,
    and `strict=False`, which logs what does not fit and goes on. `checkpoint=None` loads nothing.
    """
    modules: list[Any] = [] if getattr(model, "is_init", False) else list(model.modules())
    hidden = {module: module.init_cfg for module in modules if any(map(starts_from_file, _entries(module)))}
    files = [(module, entry) for module in hidden for entry in _entries(module) if starts_from_file(entry)]
    for module in hidden:
        module.init_cfg = [entry for entry in _entries(module) if not starts_from_file(entry)] or None
    try:
        yield
    finally:
        for module, init_cfg in hidden.items():
            module.init_cfg = init_cfg
    for module, entry in reversed(files):  # a whole model's file wins over its parts'
        for name in entry:
            check_choice("The init_cfg key", name, (*_SETTINGS, "type", "map_location"))
        _load(module, **{name: entry[name] for name in _SETTINGS if name in entry})


def _entries(module: nn.Module) -> list[dict]:
    init_cfg: Any = getattr(module, "init_cfg", None)
    return [init_cfg] if isinstance(init_cfg, dict) else list(init_cfg or [])


def _load(
    module: nn.Module, checkpoint: str | None, prefix: str | None = None, ema: bool | None = None, strict: bool = True
) -> None:
    if checkpoint is None:
        return
    if hasattr(module, "data_preprocessor") and not prefix and strict:
        load_weights(module, checkpoint, training=True, ema=ema)
        return
    content = read_checkpoint(checkpoint)
    weights = weights_of(content, checkpoint, ema)
    if prefix and prefix.rstrip(".") != "backbone":  # a backbone is found without being named
        start = f"{prefix.rstrip('.')}."
        weights = {key.removeprefix(start): value for key, value in weights.items() if key.startswith(start)}
        if not weights:
            raise InputError(f"No key in {checkpoint} starts with init_cfg's prefix {prefix!r}.")
    load_part(module, weights, checkpoint, strict)
    note_start(module, record_of(content, checkpoint))
