"""Putting the block mixin and TAP into a backbone."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from torch import nn

from mmseg_tapadl.attach.adapters import Adapter, find_blocks
from mmseg_tapadl.attach.block import AttachedBlock, attached_blocks
from mmseg_tapadl.attach.host import Host
from mmseg_tapadl.attach.multihead import OpenAttention
from mmseg_tapadl.attach.plugins import build, check_signature, chosen_layers
from mmseg_tapadl.attach.swap import mix_in
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.layers import TokenAwarePooling
from mmseg_tapadl.layers.fixed_pooling import FixedPooling

Model = TypeVar("Model", bound=nn.Module)

_POOLINGS = {
    "dilations": TokenAwarePooling,
    "kernels": TokenAwarePooling,
    "average": FixedPooling,
    "conv": FixedPooling,
}


def attach(
    model: Model,
    tap: Mapping[str, Any] | bool | None = True,
    *,
    block: str | type | None = None,
    patch_conv: str | None = None,
    norm: str | None = None,
) -> Model:
    """Give each transformer block TAP, and let `collect_adl` read its attention. Changes and returns `model`.

    Class names and checkpoint keys stay, and each block gains the keys `tap.*`. A frozen block gets TAP too.

    Args:
        tap: settings of `TokenAwarePooling`, or None for ADL alone. TAP starts as the identity unless `start` says
            otherwise. `blocks=(0, 0.3)` limits it to the first 30% of the blocks. `pooling="average"` or `"conv"`,
            with `kernel_size`, puts one of the paper's fixed alternatives in its place. `type` is any
            other module class from [B, C, H, W] to the same shape, which is given `channels` if it takes that.
        block: for an unknown backbone, its block class or the name of that.
        patch_conv: for an unknown plain ViT, the name of the convolution that makes its patches.
        norm: for an unknown block, the name of its first norm, if that is not `norm1`.
    """
    if not attached_blocks(model):
        _open_blocks(model, find_blocks(model, block, norm), patch_conv)
    if tap is not None and tap is not False:
        add_tap(model, {} if tap is True else dict(tap), "identity")
    return model


def _open_blocks(model: nn.Module, found: Sequence[tuple[Any, Adapter]], patch_conv: str | None) -> None:
    host = Host(model)
    first = found[0][0]
    if patch_conv or found[0][1].plain or _may_be_plain(model, first):
        host.follow_patches(model, patch_conv, first)
    was_checkpointed = host.take_over_checkpointing()
    for layer, (block, adapter) in enumerate(found):
        mix_in(block, AttachedBlock)
        block._host, block._adapter, block._layer, block._checkpointed = host, adapter, layer, was_checkpointed
        block.register_module("tap", None)
        for module in block.modules():
            if isinstance(module, nn.MultiheadAttention):
                mix_in(module, OpenAttention)


def _may_be_plain(model: nn.Module, block: nn.Module) -> bool:
    """Whether this is an unknown ViT with the usual names, and a block that requires nothing but its tokens."""
    parameters = inspect.signature(block.forward).parameters.values()
    alone = sum(parameter.default is parameter.empty for parameter in parameters) == 1
    usual = any(name.rpartition(".")[2] == "pos_embed" for name, _ in model.named_parameters())
    return alone and usual and isinstance(getattr(model, "patch_embed", None), nn.Module)


def add_tap(model: nn.Module, settings: dict[str, Any], start: str) -> None:
    """Add TAP to attached blocks. `start` applies where `settings` has none, if the pooling takes one."""
    blocks = attached_blocks(model)
    if any(block.tap is not None for block in blocks):
        raise InputError(
            f"{type(model).__name__} has TAP already. Set `tap` on the backbone or on the model, not both."
        )
    chosen = chosen_layers("tap", settings.pop("blocks", (0, 1)), len(blocks))
    if (kind := settings.pop("type", TokenAwarePooling)) is TokenAwarePooling:
        check_choice("tap.pooling", settings.setdefault("pooling", "dilations"), _POOLINGS)
        kind = _POOLINGS[settings["pooling"]]
    for block in (blocks[layer] for layer in chosen):
        norm = getattr(block, block._adapter.norm, None)
        if (
            not isinstance(norm, nn.Module)
            or len(getattr(norm, "normalized_shape", ())) != 1
            or "2d" in type(norm).__name__
        ):
            raise InputError(
                f"TAP goes in front of a LayerNorm over the last axis, but {type(block).__name__} has none called "
                f"{block._adapter.norm!r}. Name it, as in adapter=dict(norm='ln_1')."
            )
        like = next(block.parameters())
        channels = norm.normalized_shape[0]  # type: ignore[index]
        pooling = build("tap", kind, settings, TokenAwarePooling, channels=channels, start=start)
        check_signature("tap", pooling, "forward", "x")
        block.tap = pooling.to(like.device, like.dtype).train(block.training)
        norm.register_forward_pre_hook(block._host.swap_in_pooled)
    if hasattr(model, "init_weights"):
        mix_in(model, KeepsTap)


class KeepsTap:
    """A mixin that keeps TAP's weights through a backbone's `init_weights`, which may reset every layer it finds."""

    def init_weights(self: Any, *args: Any, **kwargs: Any) -> None:
        taps = [block.tap for block in attached_blocks(self) if block.tap is not None]
        kept: dict[nn.Module, dict[str, Any]] = {}

        def keep(tap: nn.Module, *_: Any) -> None:
            kept[tap] = {name: value.clone() for name, value in tap.state_dict().items()}

        with ExitStack() as hooks:
            for tap in taps:
                keep(tap)
                hooks.enter_context(tap.register_load_state_dict_post_hook(keep))  # it may load a checkpoint too
            super().init_weights(*args, **kwargs)  # type: ignore[misc]
        for tap, state in kept.items():
            for name, value in tap.state_dict().items():
                value.copy_(state[name])
