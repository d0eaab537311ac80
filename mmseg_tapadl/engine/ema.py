"""A moving average of the weights that is of use in a run of any length."""

from typing import Any

import torch
from mmengine.hooks import EMAHook
from mmengine.model import ExponentialMovingAverage
from torch import nn


class WarmedAverage(ExponentialMovingAverage):
    """An exponential moving average with a warm-up of its momentum. Its whole state is that of the stock class.

    Update n gives the new weights a share of 9 / (10 + n), until that has fallen to `momentum`. So the average spans
    the last tenth of the run.
    """

    _untrained: set[str] | None = None

    def update_parameters(self, model: nn.Module) -> None:
        steps = int(self.steps)
        if steps == 0:
            super().update_parameters(model)
            return
        if steps % self.interval == 0:
            self._average(model, max(self.momentum, 9 / (10 + steps // self.interval)))
        if not self.update_buffers:
            for own, source in zip(self.module.buffers(), model.buffers(), strict=True):
                own.copy_(source)
        self.steps += 1

    @torch.no_grad()
    def _average(self, model: nn.Module, share: float) -> None:
        own = self.avg_parameters
        source = model.state_dict() if self.update_buffers else dict(model.named_parameters())
        frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
        if self._untrained is None:  # one that was frozen only later must still be caught up with
            self._untrained = {name for name in frozen if torch.equal(own[name], source[name].to(own[name].device))}
        self._untrained &= frozen
        names = [name for name in own if name not in self._untrained and own[name].is_floating_point()]
        torch._foreach_lerp_(
            [own[name] for name in names], [source[name].to(own[name].device) for name in names], share
        )


def warm_up_averages(hooks: list[Any]) -> None:
    """Give `WarmedAverage` to each `EMAHook` that has the stock exponential average. Call it before the run.

    An average that begins later starts from trained weights, so it keeps its own momentum throughout.
    """
    for hook in hooks:
        if not isinstance(hook, EMAHook) or hook.begin_iter or hook.begin_epoch:
            continue
        if hook.ema_cfg["type"] in ("ExponentialMovingAverage", ExponentialMovingAverage):
            hook.ema_cfg["type"] = WarmedAverage
