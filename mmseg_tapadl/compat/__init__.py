"""Every version check and every patch of a dependency."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from mmseg_tapadl.compat import configs, openmmlab, pretrain
from mmseg_tapadl.compat.installation import explaining_failure

__all__ = ["apply", "explaining_failure", "paused_garbage_collection"]


def apply() -> None:
    """Install the shims without which the stack cannot be imported, or its configs found."""
    openmmlab.apply()
    configs.apply()
    pretrain.apply()


@contextmanager
def paused_garbage_collection() -> Iterator[None]:
    """Importing the stack makes half a million objects that stay, and the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # the pair moves them to the oldest generation, which spares two more walks
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
