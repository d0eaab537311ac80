"""What a transformer block gains: TAP in front of its attention, a capture, and checkpointing that suits both."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from mmseg_tapadl.attach.adapters import Adapter
from mmseg_tapadl.attach.capture import Capture
from mmseg_tapadl.attach.host import Host, Reader
from mmseg_tapadl.attach.plugins import checked_output
from mmseg_tapadl.attach.tokens import Tokens
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import TokenAwarePooling
from mmseg_tapadl.layers.checkpointing import checkpointed


class AttachedBlock:
    """A mixin over the host's block class, whose own `forward` runs unchanged."""

    tap: nn.Module | None
    _host: Host
    _adapter: Adapter
    _layer: int
    _checkpointed: bool

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        self._take_over_checkpointing()
        readers = self._host.thread.readers
        mapped = readers if self._adapter.adl else ()
        # `run` lives as long as the graph, so it must not hold a reader that holds the graph.
        collector, loss = None, None
        for reader in mapped:  # the innermost that has a loss
            if reader.loss_of(self._layer) is not None:
                collector, loss = reader, reader.loss_of(self._layer)
        watchers = [reader for reader in mapped if reader.wants_attention]
        tokens = self._tokens(x, (*args, *kwargs.values()))
        pooled = self._pool(x, tokens, readers)  # outside the checkpoint, so its BatchNorm runs once
        stock = super().forward  # type: ignore[misc]

        def run(x: Tensor, pooled: Tensor | None) -> tuple[Any, Any]:
            """The block's output and its ADL, which would lose its gradient under checkpointing if stored from here."""
            capture = Capture(tokens, self._adapter.softmax, loss) if loss is not None or watchers else None
            self._host.thread.pooled = None if pooled is None else (x, pooled)
            try:
                with capture or nullcontext():
                    out = stock(x, *args, **kwargs)
                self._check_pooled()
            finally:
                self._host.thread.pooled = None
            if capture is None:
                return out, None
            attention = capture.attention(type(self).__name__)
            for watcher in watchers:
                watcher.on_attention(self._layer, attention)
            return out, attention.adl

        again = self._checkpointed and not watchers  # they would be told twice, and keep the maps anyway
        out, adl = checkpointed(self, run, x, pooled) if again else run(x, pooled)  # type: ignore[arg-type]
        if collector is not None:
            collector.on_adl(self._layer, *adl)
        return out

    def _take_over_checkpointing(self) -> None:
        self._host.check_checkpointing()
        if getattr(self, "with_cp", False):
            self.with_cp, self._checkpointed = False, True

    def _tokens(self, x: Tensor, args: tuple) -> Tokens:
        grid, prefix = (x.shape[1], x.shape[2]), 0
        if x.ndim == 3:
            grid = _grid_among(args, x.shape[1]) or self._host.grid or (0, 0)
            prefix = x.shape[1] - grid[0] * grid[1]
            if grid == (0, 0) or prefix < 0 or self._host.prefix not in (None, prefix):
                raise InputError(
                    f"The {x.shape[1]} tokens of {type(self).__name__} do not lie on a known grid. Dropped, merged or "
                    "added tokens are not supported. For a plain ViT, name the convolution that makes its patches, "
                    "as in adapter=dict(patch_conv='stem.conv')."
                )
        windows = self._adapter.windows(self, grid) if self._adapter.windows else None
        return Tokens(x.shape[0], grid, prefix, windows)

    def _pool(self, x: Tensor, tokens: Tokens, readers: tuple[Reader, ...]) -> Tensor | None:
        if self.tap is None:
            return None
        patches = x if x.ndim == 4 else x[:, tokens.prefix :].unflatten(1, tokens.grid)
        if readers and type(self.tap).forward is TokenAwarePooling.forward:
            weights = self.tap.branch_weights(patches)  # type: ignore[operator]
            for reader in readers:
                reader.on_tap(self._layer, weights.detach())
            pooled = self.tap(patches, weights)
        elif getattr(self.tap, "channels_last", False):
            pooled = checked_output("tap", self.tap, self.tap(patches), patches.shape)
        else:  # a copy, as a layer that works in place would change the skip connection
            image = patches.permute(0, 3, 1, 2).clone()
            pooled = checked_output("tap", self.tap, self.tap(image), image.shape).permute(0, 2, 3, 1)
        if x.ndim == 4:
            return pooled
        return torch.cat([x[:, : tokens.prefix], pooled.flatten(1, 2)], 1) if tokens.prefix else pooled.flatten(1, 2)

    def _check_pooled(self) -> None:
        if self._host.thread.pooled is not None:
            raise InputError(
                f"TAP cannot work on {type(self).__name__}: its {self._adapter.norm} is not applied to the block's "
                "input. TAP needs a block of the form x + attention(norm(x))."
            )


def attached_blocks(model: nn.Module) -> list[Any]:
    """The model's attached blocks in the order of their depth, or none before `attach`."""
    return [module for module in model.modules() if isinstance(module, AttachedBlock)]


def _grid_among(args: tuple, count: int) -> tuple[int, int] | None:
    """The (H, W) that the block was given, as one argument or as two."""
    for pair in (*args, args[:2]):
        kinds = (int, torch.SymInt, Tensor) if torch.jit.is_tracing() else (int, torch.SymInt)  # a trace's sizes
        sizes = isinstance(pair, tuple | list) and all(isinstance(side, kinds) for side in pair)
        if sizes and len(pair) == 2 and pair[0] * pair[1] == count:
            return pair[0], pair[1]
    return None
