"""Low-rank adapters, LoRA and SoMA, on a layer that keeps its class name and its checkpoint keys.

`peft` wraps a layer and renames its weight, which attention capture and foreign checkpoints could then not read.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DOWN, UP = "adapter_down", "adapter_up"


class LowRank:
    """A mixin over a linear layer, a 1 × 1 convolution or `nn.MultiheadAttention`, whose weight becomes W + BA.

    A is `adapter_down` [parts, rank, in] and B is `adapter_up` [parts, out / parts, rank]. W is stored under its old
    key. The attribute gives the sum, so that a host which reads the weight without calling the layer sees the adapter.
    Loading a weight without an adapter starts the adapter anew on it.
    """

    method: str
    started = False

    def add_adapter(self: Any, method: str, rank: int, parts: int) -> None:
        stored = self.stored_weight()
        rows, columns = len(stored) // parts, stored.shape[1]
        rank = min(rank, rows, columns)
        self.method = method
        self.register_parameter(DOWN, nn.Parameter(stored.new_zeros(parts, rank, columns)))
        self.register_parameter(UP, nn.Parameter(stored.new_zeros(parts, rows, rank)))

    def stored_weight(self: Any) -> Tensor:
        return self._parameters[_weight_name(self._parameters, "")]

    @property
    def weight(self: Any) -> Tensor:
        stored = self.stored_weight()
        return _merged(stored, self.adapter_down, self.adapter_up) if self.started else stored

    @torch.no_grad()
    def start(self: Any) -> None:
        """Initialise the adapter, keeping the output: LoRA sets B = 0, SoMA moves W's smallest components to BA."""
        down, up, stored = self.adapter_down, self.adapter_up, self.stored_weight()
        if self.method == "soma":
            left, values, right = torch.linalg.svd(stored.reshape(*up.shape[:2], -1).float(), full_matrices=False)
            smallest = slice(-down.shape[1], None)
            root = values[:, smallest].sqrt()
            down.copy_(root[:, :, None] * right[:, smallest])
            up.copy_(left[:, :, smallest] * root[:, None])
            stored.copy_(_merged(stored, down, -up))
        else:
            down.uniform_(-1, 1).div_(math.sqrt(down.shape[2]))
            up.zero_()
        self.started = True

    def _load_from_state_dict(self: Any, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)  # type: ignore[misc]
        if prefix + DOWN in state_dict:
            self.started = True
        elif prefix + _weight_name(self._parameters, "") in state_dict:
            self.start()


class LowRankLinear(LowRank):
    """A linear layer with an adapter. It never forms W + BA, whose gradient would cost as much as training W."""

    def forward(self: Any, x: Tensor) -> Tensor:
        narrow = F.linear(x, self.adapter_down.flatten(0, 1))
        return F.linear(x, self.stored_weight(), self.bias) + F.linear(narrow, torch.block_diag(*self.adapter_up))


class LowRankAttention(LowRank):
    in_proj_weight = LowRank.weight


def merge_adapters(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A state dict as that of the model without adapters, which computes the same."""
    merged = dict(weights)
    for prefix in [key.removesuffix(DOWN) for key in weights if key.rpartition(".")[2] == DOWN]:
        name = prefix + _weight_name(weights, prefix)
        merged[name] = _merged(merged[name], merged.pop(prefix + DOWN), merged.pop(prefix + UP))
    return merged


def _merged(weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return weight + (up @ down).view_as(weight)


def _weight_name(keys: Mapping[str, Any], prefix: str) -> str:
    return "in_proj_weight" if f"{prefix}in_proj_weight" in keys else "weight"
