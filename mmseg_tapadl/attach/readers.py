"""Reading an attached model while it runs."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mmseg_tapadl.attach.block import attached_blocks
from mmseg_tapadl.attach.capture import Attention
from mmseg_tapadl.attach.host import Reader
from mmseg_tapadl.attach.plugins import check_loss, chosen_layers, loss_entry
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import AttentionDiversificationLoss


class Collected(Reader):
    """ADL and the method's statistics, over the forward passes inside one `collect_adl`."""

    def __init__(self, adl: Any, layers: Container[int] | None = None) -> None:
        self.adl, self._layers = adl, layers
        self._losses: dict[int, list[Tensor]] = {}
        self._active: list[Tensor] = []
        self._branches: list[Tensor] = []
        self._needs_gradient = torch.is_grad_enabled()

    @property
    def loss(self) -> Tensor:
        """The mean of the layers' losses. The stock loss's λ is applied here, so that a layer is logged without it."""
        if self.adl is None or not self._losses:
            raise InputError("No ADL was collected. Run the model inside `with collect_adl(model):`.")
        weight = self.adl.loss_weight if loss_entry(self.adl) == "attend" else 1
        return weight * _mean([_mean(losses) for losses in self._losses.values()])

    def statistics(self) -> dict[str, Tensor]:
        """Detached scalars for the log. No name holds "loss", because MMEngine would add it to the objective."""
        scalars = {f"adl/layer{layer}": _mean(losses).detach() for layer, losses in self._losses.items()}
        if self._active:
            scalars["adl_active"] = _mean(self._active)
        if self._branches:
            branches = _mean(self._branches)
            scalars["tap_identity"] = branches[0]
            scalars.update({f"tap/branch{branch}": weight for branch, weight in enumerate(branches)})
        return scalars

    def loss_of(self, layer: int) -> nn.Module | None:
        return self.adl if self._layers is None or layer in self._layers else None

    def on_tap(self, layer: int, weights: Tensor) -> None:
        self._branches.append(weights.mean((0, 1, 2)))

    def on_adl(self, layer: int, loss: Tensor, active: Tensor | None) -> None:
        if self._needs_gradient and not torch.is_grad_enabled():
            raise InputError(
                "The backbone runs its blocks without gradients, as reentrant checkpointing does, so ADL would have "
                "no effect. Turn that off, and set with_cp = True on each block instead."
            )
        self._losses.setdefault(layer, []).append(loss)
        if active is not None:
            self._active.append(active.detach())


class _Maps(Reader):
    wants_attention = True

    def __init__(self) -> None:
        self.maps: dict[int, Tensor] = {}

    def on_attention(self, layer: int, attention: Attention) -> None:
        self.maps[layer] = attention.rows()


@contextmanager
def collect_adl(
    model: nn.Module, adl: nn.Module | None = None, blocks: Sequence[float] = (0, 1)
) -> Iterator[Collected]:
    """Compute ADL in the forward passes made inside this context, by default with the paper's settings.

    Outside it, an attached model computes no ADL and keeps no tensor. `adl` may be any module with `forward(q, k)` or
    `from_map(maps, rows)`. `blocks` limits it to a span of the depth, as `tap.blocks` does.
    """
    adl = AttentionDiversificationLoss() if adl is None else adl
    check_loss(adl)
    collected = Collected(adl, adl_layers(model, blocks))
    with reading(model, collected):
        yield collected


@contextmanager
def collect_attention(model: nn.Module) -> Iterator[dict[int, Tensor]]:
    """Yield a dict that each forward pass fills with its attention maps, by block from 0, with their gradient.

    A map is [B, heads, N, M], after the softmax and before any dropout. With windows, each window counts as an image.
    """
    reader = _Maps()
    with reading(model, reader):
        yield reader.maps


def adl_layers(model: nn.Module, span: Sequence[float]) -> set[int]:
    blocks = _attached(model)
    layers = {blocks[at]._layer for at in chosen_layers("adl", span, len(blocks)) if blocks[at]._adapter.adl}
    if not layers:
        raise InputError(f"adl.blocks={span!r} holds no block whose attention ADL reads. Widen it.")
    return layers


@contextmanager
def reading(model: nn.Module, reader: Reader) -> Iterator[None]:
    """Let `reader` observe the forward passes that this thread makes inside the context."""
    hosts = {block._host: block._host.thread.readers for block in _attached(model)}
    for host, others in hosts.items():
        host.thread.readers = (*others, reader)
    try:
        yield
    finally:
        for host, others in hosts.items():
            host.thread.readers = others


def _attached(model: nn.Module) -> list[Any]:
    if not (blocks := attached_blocks(model)):
        raise InputError(f"Call attach(model) first: {type(model).__name__} has no attached block.")
    return blocks


def _mean(values: list[Tensor]) -> Tensor:
    return torch.stack(values).mean(0)
