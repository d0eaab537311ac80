"""Padding a network's input to the sides that it needs, and cropping its logits again."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mmseg.models import EncoderDecoder
from torch import Tensor, nn

_LEAST_PATCH = 8  # the finer patches of Swin and ConvNeXt stay unpadded, as in their published scores
_MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 128)


def patch_size(module: nn.Module) -> int:
    """The side of a plain ViT's patches, or else 1. At any size but a multiple, its logits are stretched."""
    for conv in module.modules():
        if isinstance(conv, nn.Conv2d) and conv.in_channels == 3 and conv.kernel_size == conv.stride:
            return math.lcm(*conv.stride) if min(conv.stride) >= _LEAST_PATCH else 1
    return 1


def pad(inputs: Tensor, multiple: int | Sequence[int], value: float = 0) -> Tensor:
    """Pad at the bottom and on the right, to one multiple or to one for the height and one for the width."""
    if multiple == 1:
        return inputs
    steps = (multiple, multiple) if isinstance(multiple, int) else multiple
    below, right = ((step - side % step) % step for side, step in zip(inputs.shape[2:], steps, strict=True))
    return nn.functional.pad(inputs, (0, right, 0, below), value=value)


def run_padded(network: Callable[[Tensor], Tensor], inputs: Tensor, multiple: int, needed: dict) -> Tensor:
    """Run `network` on inputs that are padded to `multiple`, and crop its output to their size.

    A network that fails at that size, as a U-Net does at odd ones, gets the least further power of two at which it
    runs. `needed` remembers that by size.
    """
    size, errors = tuple(map(int, inputs.shape[2:])), {}
    for factor in _MULTIPLES:
        step = math.lcm(multiple, factor)
        padded_size = tuple(side + -side % step for side in size)
        if step < needed.get(size, 1) or padded_size in errors:
            continue
        try:
            logits = network(pad(inputs, step))
        except (AssertionError, RuntimeError) as error:
            if is_device_error(error) or "can't allocate memory" in str(error):
                raise
            errors[padded_size] = error
        else:
            if errors:
                needed[size] = step
            return logits[..., : inputs.shape[2], : inputs.shape[3]]
    raise next(iter(errors.values()))


def is_device_error(error: Exception) -> bool:
    """Whether a GPU has run out of memory or failed, which is no fault of the input."""
    return type(error).__name__ == "OutOfMemoryError" or bool(re.match(r"CUDA|cuDNN|cuBLAS|HIP", str(error)))


def pad_at_inference(model: Any) -> None:
    """Make a segmentor's own inference pad as a Predictor does, so that validation gives the score of `test`."""
    if isinstance(model, EncoderDecoder):
        model.encode_decode = partial(_encode_padded, type(model).encode_decode, model, patch_size(model.backbone), {})


def _encode_padded(
    encode_decode: Callable, model: nn.Module, multiple: int, needed: dict, inputs: Tensor, batch_img_metas: list[dict]
) -> Tensor:
    def network(padded: Tensor) -> Tensor:
        if padded.shape == inputs.shape:
            return encode_decode(model, padded, batch_img_metas)
        return encode_decode(model, padded, [dict(meta, img_shape=padded.shape[2:]) for meta in batch_img_metas])

    return run_padded(network, inputs, multiple, needed)
