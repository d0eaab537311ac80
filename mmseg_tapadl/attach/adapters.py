"""What must be known about each block class. Classes go by name, so that no host library is imported."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from mmseg_tapadl.attach.tokens import Pair, Windows
from mmseg_tapadl.errors import InputError


class NoBlocksError(InputError):
    """The model has no transformer block of a known or a named class."""


@dataclass(frozen=True)
class Adapter:
    """How TAP and ADL attach to one class of transformer block.

    Attributes:
        norm: the child that normalises the block's input for the attention branch. TAP goes in front of it.
        plain: the block gets a sequence and no grid size, so the grid is recorded at the patch convolution.
        softmax: the block may compute its map itself, and not through `scaled_dot_product_attention`.
        windows: how the block tiles a grid, if it does.
        adl: whether ADL and the analysis read this block.
    """

    norm: str = "norm1"
    plain: bool = False
    softmax: bool = True
    windows: Callable[[Any, Pair], Windows] | None = None
    adl: bool = True


def _mmseg_windows(block: Any, grid: Pair) -> Windows:
    size, shift = block.attn.window_size, block.attn.shift_size
    return Windows((size, size), (shift, shift))


def _mmpretrain_windows(block: Any, grid: Pair) -> Windows:
    size, shift = block.attn.window_size, block.attn.shift_size
    if min(grid) == size and not block.attn.pad_small_map:
        shift = 0
    return Windows((size, size), (shift, shift))


def _timm_windows(block: Any, grid: Pair) -> Windows:
    return Windows(tuple(block.window_size), tuple(block.shift_size), roll_first=True)


ADAPTERS = {
    "mmseg_tapadl.FANBlock": Adapter(softmax=False),  # its softmax over tokens belongs to the channel attention
    "mmseg_tapadl.RVTBlock": Adapter(),
    "mmseg_tapadl.DATWindowBlock": Adapter(adl=False),
    "mmseg_tapadl.DATDeformableBlock": Adapter(),
    "mmseg.mit.TransformerEncoderLayer": Adapter(),
    "mmseg.vit.TransformerEncoderLayer": Adapter(plain=True),
    "mmseg.swin.SwinBlock": Adapter(windows=_mmseg_windows),
    "mmpretrain.vision_transformer.TransformerEncoderLayer": Adapter(norm="ln1", plain=True),
    "mmpretrain.swin_transformer.SwinBlock": Adapter(windows=_mmpretrain_windows),
    "timm.vision_transformer.Block": Adapter(plain=True),
    "timm.eva.EvaBlock": Adapter(plain=True),
    "timm.beit.Block": Adapter(plain=True),
    "timm.pvt_v2.Block": Adapter(),
    "timm.swin_transformer.SwinTransformerBlock": Adapter(windows=_timm_windows),
}

_CHANNELS = "attends over channels, so it has no map between tokens"
_POST_NORM = "normalises after its attention, so TAP has no place in front of a norm"
_SHARED_NORM = "feeds its attention and its MLP from one norm, so TAP would change both"
_REFUSED = {
    "timm.xcit.XCABlock": _CHANNELS,
    "timm.davit.ChannelBlock": _CHANNELS,
    "mmpretrain.xcit.XCABlock": _CHANNELS,
    "mmpretrain.davit.ChannelBlock": _CHANNELS,
    "timm.vision_transformer.ResPostBlock": _POST_NORM,
    "timm.eva.EvaBlockPostNorm": _POST_NORM,
    "timm.swin_transformer_v2.SwinTransformerV2Block": _POST_NORM,
    "timm.vision_transformer.ParallelScalingBlock": _SHARED_NORM,
}


def find_blocks(model: nn.Module, block: str | type | None, norm: str | None) -> list[tuple[nn.Module, Adapter]]:
    """The model's transformer blocks in order: those of the class `block`, or else all that the table knows."""
    found = []
    for module in model.modules():
        if block is not None and not _is_named(module, block):
            continue
        keys = [_key(cls) for cls in type(module).__mro__]
        for key in keys:
            if key in _REFUSED:
                raise InputError(f"TAP and ADL cannot work on {type(module).__name__}: it {_REFUSED[key]}.")
        adapter = next((ADAPTERS[key] for key in keys if key in ADAPTERS), None)
        if adapter or block is not None:
            found.append((module, adapter or Adapter(norm=norm or "norm1")))
    if not found:
        classes = sorted({type(m).__name__ for m in model.modules() if next(m.children(), None) and m is not model})
        sought = "of a known class" if block is None else f"of the class {block!r}"
        raise NoBlocksError(
            f"{type(model).__name__} has no transformer block {sought}. If it is a transformer, name its block class, "
            f"as in adapter=dict(block='MyBlock'). Its modules are of the classes {', '.join(classes) or '(none)'}."
        )
    return found


def _is_named(module: nn.Module, block: str | type) -> bool:
    if isinstance(block, type):
        return isinstance(module, block)
    return any(block in (cls.__name__, f"{cls.__module__}.{cls.__name__}") for cls in type(module).__mro__)


def _key(cls: type) -> str:
    """Library, file and class. Our own class names are unique without the file."""
    library, file = cls.__module__.partition(".")[0], cls.__module__.rpartition(".")[2]
    return f"{library}.{cls.__name__}" if library == "mmseg_tapadl" else f"{library}.{file}.{cls.__name__}"
