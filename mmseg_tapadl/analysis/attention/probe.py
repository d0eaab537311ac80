"""Running a backbone on a photo and its corrupted copy, and measuring the maps that ADL would see."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from mmseg_tapadl.analysis.attention.geometry import Geometry, Grid
from mmseg_tapadl.analysis.attention.statistics import LayerStatistics, measure
from mmseg_tapadl.attach.block import attached_blocks
from mmseg_tapadl.attach.capture import Attention
from mmseg_tapadl.attach.host import Reader
from mmseg_tapadl.attach.readers import reading
from mmseg_tapadl.attach.tokens import Pair
from mmseg_tapadl.models.backbones.dat.deformable import KeyPositions


class AttentionProbe(Reader):
    """What one pass showed, by block from 0: its statistics, and TAP's weights as [2, H, W, K].

    Args:
        backbone: attached, and in evaluation mode.
        pair: [2, 3, H, W], the preprocessed photo and its corrupted copy.
        pictured: the block whose maps are kept, shrunk.
    """

    wants_attention = True

    def __init__(self, backbone: nn.Module, pair: Tensor, pictured: int | None = None) -> None:
        self.size, self.pictured = (pair.shape[2], pair.shape[3]), pictured
        self.layers: dict[int, LayerStatistics] = {}
        self.branches: dict[int, Tensor] = {}
        self._device = pair.device
        host = attached_blocks(backbone)[0]._host
        self._patch = host.conv.stride[0] if hasattr(host, "conv") else None
        self._points: Tensor | None = None
        with torch.no_grad(), reading(backbone, self), ExitStack() as hooks:
            for module in backbone.modules():
                if isinstance(module, KeyPositions):
                    hooks.enter_context(module.register_forward_hook(self._on_points))
            backbone(pair)

    def grid(self, shape: Pair) -> Grid:
        return Grid.over(self.size, shape, self._patch)

    def on_attention(self, layer: int, attention: Attention) -> None:
        geometry = Geometry.of(
            attention.tokens, attention.shape[3], self.grid(attention.tokens.grid), self._device, self._points
        )
        self.layers[layer], self._points = measure(attention, geometry, layer == self.pictured), None

    def on_tap(self, layer: int, weights: Tensor) -> None:
        self.branches[layer] = weights

    def _on_points(self, module: nn.Module, inputs: tuple, points: Tensor) -> None:
        self._points = points
