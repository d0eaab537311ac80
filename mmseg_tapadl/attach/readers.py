"""Reading an attached model while it runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from mmseg_tapadl.attach.block import AttachedBlock
from mmseg_tapadl.attach.capture import Attention
from mmseg_tapadl.attach.host import Reader
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import AttentionDiversificationLoss


class Collected:
    """ADL and the method's statistics, over the forward passes inside one `collect_adl`."""

    wants_attention = False

    def __init__(self, adl: AttentionDiversificationLoss | None) -> None:
        self.adl = adl
        self._losses: dict[int, list[Tensor]] = {}
        self._active: list[Tensor] = []
        self._branches: list[Tensor] = []
        self._needs_gradient = torch.is_grad_enabled()

    @property
    def loss(self) -> Tensor:
        """λ times the mean over layers."""
        if self.adl is None or not self._losses:
            raise InputError("No ADL was collected. Run the model inside `with collect_adl(model):`.")
        return self.adl.loss_weight * _mean([_mean(losses) for losses in self._losses.values()])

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

    def on_tap(self, layer: int, weights: Tensor) -> None:
        self._branches.append(weights.mean((0, 1, 2)))

    def on_adl(self, layer: int, loss: Tensor, active: Tensor) -> None:
        if self._needs_gradient and not torch.is_grad_enabled():
            raise InputError(
                "The backbone runs its blocks without gradients, as reentrant checkpointing does, so ADL would have "
                "no effect. Turn that off, and set with_cp = True on each block instead."
            )
        self._losses.setdefault(layer, []).append(loss)
        self._active.append(active.detach())

    def on_attention(self, layer: int, attention: Attention) -> None:
        pass


@contextmanager
def collect_adl(model: nn.Module, adl: AttentionDiversificationLoss | None = None) -> Iterator[Collected]:
    """Compute ADL in the forward passes made inside this context, by default with the paper's settings.

    Outside it, an attached model computes no ADL and keeps no tensor.
    """
    collected = Collected(adl or AttentionDiversificationLoss())
    with reading(model, collected):
        yield collected


@contextmanager
def reading(model: nn.Module, reader: Reader) -> Iterator[None]:
    hosts = {module._host: module._host.reader for module in model.modules() if isinstance(module, AttachedBlock)}
    if not hosts:
        raise InputError(f"Call attach(model) first: {type(model).__name__} has no attached block.")
    for host in hosts:
        host.reader = reader
    try:
        yield
    finally:
        for host, previous in hosts.items():
            host.reader = previous


def _mean(values: list[Tensor]) -> Tensor:
    return torch.stack(values).mean(0)
