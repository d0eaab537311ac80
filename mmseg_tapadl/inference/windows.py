"""Sliding windows, several in each forward pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mmseg_tapadl.errors import InputError, check_choice

_PIXELS = 3 * 1024 * 1024  # per pass: the three windows of a Cityscapes image


@dataclass(frozen=True)
class Windows:
    """Sliding windows. `size` and `stride` are (height, width), and `batch` is the number of windows per pass."""

    size: Sequence[int]
    stride: Sequence[int]
    batch: int | None = None

    def __post_init__(self) -> None:
        for name, pair in (("size (`crop_size`)", self.size), ("`stride`", self.stride)):
            if not isinstance(pair, list | tuple) or len(pair) != 2 or not all(map(_is_count, pair)):
                raise InputError(f"The sliding window's {name} must be a height and a width in pixels, not {pair!r}.")
        if self.batch is not None and not _is_count(self.batch):
            raise InputError(f"`window_batch` must be a whole number of at least 1, not {self.batch!r}.")

    def slide(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """(N, 3, H, W) -> (N, classes, H, W): the mean logits of the windows over each pixel, as in MMSegmentation.

        For the gradient of the inputs, each window is run again in the backward pass, so that only one is in memory.
        """
        count, _, height, width = inputs.shape
        tall, wide = min(self.size[0], height), min(self.size[1], width)
        places = [
            (..., slice(top, top + tall), slice(left, left + wide))
            for top in _starts(height, tall, self.stride[0])
            for left in _starts(width, wide, self.stride[1])
        ]

        def run(inputs: Tensor, chosen: Sequence[tuple]) -> Tensor:
            return network(torch.stack([inputs[image][place] for image, place in chosen]))

        windows = [(image, place) for image in range(count) for place in places]
        step = self.batch or (1 if inputs.requires_grad else max(1, _PIXELS // (tall * wide)))
        for start in range(0, len(windows), step):
            chosen = windows[start : start + step]
            again = inputs.requires_grad and start + step < len(windows)  # the last pass goes backward first
            logits = checkpoint(run, inputs, chosen, use_reentrant=False) if again else run(inputs, chosen)
            if start == 0:
                total = torch.zeros(count, logits.shape[1], height, width, device=logits.device)
            for (image, place), window in zip(chosen, logits, strict=True):
                total[image][place].add_(window)
        cover = total.new_zeros(height, width)
        for place in places:
            cover[place] += 1
        return total.div_(cover) if len(places) > 1 else total


def windows_of(test_cfg: Mapping[str, Any] | None) -> Windows | None:
    test_cfg = test_cfg or {}
    check_choice("model.test_cfg.mode", mode := test_cfg.get("mode", "whole"), ("whole", "slide"))
    if mode == "whole":
        return None
    return Windows(test_cfg.get("crop_size", ()), test_cfg.get("stride", ()), test_cfg.get("window_batch"))


def _starts(length: int, window: int, stride: int) -> list[int]:
    """The last window is moved back to end at the border."""
    if min(stride, length - window) > window:
        raise InputError("The sliding window's `stride` is larger than its size (`crop_size`), which leaves gaps.")
    return [*range(0, length - window, stride), length - window]


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value > 0
