"""FAN's Fourier position encoding, in both published forms."""

import math
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor, nn

from mmseg_tapadl.errors import InputError, check_choice

FORMS = ("imagenet", "cityscapes")
FEATURES = 32  # per axis


class PositionEncoding(nn.Module):
    """Adds a linear map of sines and cosines of each token's row and column to x [B, H, W, C].

    The published ImageNet weights divide feature j's angle by 10000^(2⌊j/2⌋/32), and the published Cityscapes weights
    by 10000^(j/32). The wrong form moves the logits by 13%. So the buffer `form`, an index into `FORMS`, is loaded
    and saved with the weights, unless `position` overrides it.
    """

    form: Tensor

    def __init__(self, channels: int, position: str | None) -> None:
        super().__init__()
        if position is not None:
            check_choice("backbone.position", position, FORMS)
        self.position = position
        self.register_buffer("form", torch.tensor(FORMS.index(position or "imagenet")))
        self.token_projection = nn.Linear(2 * FEATURES, channels)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = self._features(x.shape[1], x), self._features(x.shape[2], x)
        for_rows, for_columns = self.token_projection.weight.chunk(2, dim=1)
        rows, columns = rows.to(for_rows.dtype), columns.to(for_rows.dtype)
        return x + ((rows @ for_rows.T + self.token_projection.bias)[:, None] + columns @ for_columns.T)

    def _features(self, length: int, like: Tensor) -> Tensor:
        dtype = torch.promote_types(like.dtype, torch.float32)
        places = torch.arange(1, length + 1, device=like.device, dtype=dtype)
        j = torch.arange(FEATURES, device=like.device)
        exponents = (j - (1 - self.form) * (j % 2)).to(dtype) / FEATURES
        angles = (2 * math.pi * places / (places[-1] + 1e-6))[:, None] / 10000**exponents
        return torch.where(j % 2 == 0, angles.sin(), angles.cos())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        key = f"{prefix}form"
        if f"{prefix}token_projection.weight" in state_dict:
            if self.position is not None:
                state_dict[key] = torch.tensor(FORMS.index(self.position))
            elif key not in state_dict:
                raise InputError(
                    "These FAN weights do not say which position encoding they need. Load them with "
                    "mmseg_tapadl.load_model, or set backbone.position to 'imagenet' or 'cityscapes'."
                )
            form, source = FORMS[int(state_dict[key])], "the config" if self.position else "the weights"
            if self.position or form != "imagenet":
                print_log(f"FAN's position encoding is {form!r}, following {source}.", "current")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
