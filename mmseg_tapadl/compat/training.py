"""Where training has to work around MMEngine, or to bridge its two release lines."""

import functools
import importlib
import inspect
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.config import config
from mmengine.evaluator import metric
from mmengine.runner import IterBasedTrainLoop, Runner
from mmseg.evaluation import CityscapesMetric
from torch import Tensor, nn

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ranks import wait_for_all_ranks


@contextmanager
def sparing_output_folders() -> Iterator[None]:
    """Give each `CityscapesMetric` built here a folder inside its `output_dir`, which it would delete when freed."""
    stock = CityscapesMetric.__init__

    @functools.wraps(stock)
    def init(self: Any, output_dir: str, *args: Any, **options: Any) -> None:
        if not inspect.signature(stock).bind(self, output_dir, *args, **options).arguments.get("keep_results"):
            output_dir = os.path.join(output_dir, ".cityscapes_predictions")
        stock(self, output_dir, *args, **options)

    CityscapesMetric.__init__ = init
    try:
        yield
    finally:
        CityscapesMetric.__init__ = stock


@contextmanager
def formatting_once() -> Iterator[None]:
    """Cache yapf's output. The Runner formats the same config three times as it starts, which takes seconds."""
    # MMEngine 0.10.7 holds the function under its own name, and onedl-mmengine imports it at each use.
    owner = config if hasattr(config, "FormatCode") else importlib.import_module("yapf.yapflib.yapf_api")
    format_code = owner.FormatCode
    formatted: dict[str, Any] = {}

    def format_once(text: str, **options: Any) -> Any:
        if text not in formatted:
            formatted[text] = format_code(text, **options)
        return formatted[text]

    vars(owner)["FormatCode"] = format_once
    try:
        yield
    finally:
        vars(owner)["FormatCode"] = format_code


@contextmanager
def waiting_for_metrics() -> Iterator[None]:
    """Keep the ranks out of NCCL while rank 0 computes a stock metric alone, as `CityscapesMetric` does for minutes."""
    broadcast = metric.broadcast_object_list

    def wait_and_broadcast(*args: Any, **options: Any) -> None:
        wait_for_all_ranks()
        broadcast(*args, **options)

    metric.broadcast_object_list = wait_and_broadcast
    try:
        yield
    finally:
        metric.broadcast_object_list = broadcast


def refuse_ignored_settings() -> None:
    """Stop a stock Runner, if one is the caller, whose config has a setting that only our own runner applies.

    A model is never handed its runner, and importing this package leaves the Runner as it is. So the stack is searched.
    """
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    runner = next((each for each in callers if isinstance(each, Runner)), None)
    if runner is None or getattr(runner, "applies_own_settings", False):
        return
    for key in ("ema", "unlabelled"):
        if runner.cfg.get(key) is not None:
            raise InputError(
                f"MMEngine's Runner would ignore `{key}`. Train with `mmseg-tapadl train` or `mmseg_tapadl.train`, "
                f"or set `{key}=None`."
            )


def widen_deformable_attention(model: nn.Module) -> None:
    """Let the model's deformable attention sample in float32 under bfloat16 autocast, which mmcv's compiled op lacks.

    The op runs in the dtype of its values.
    """
    for module in model.modules():
        if any(kind.__name__ == "MultiScaleDeformableAttention" for kind in type(module).__mro__):
            module.get_submodule("value_proj").register_forward_hook(_widen_bfloat16)


def _widen_bfloat16(layer: nn.Module, inputs: tuple, values: Tensor) -> Tensor:
    if values.dtype == torch.bfloat16 and torch.is_autocast_enabled(values.device.type):
        return values.float()
    return values


class _AlreadyAdvanced:
    def __init__(self, batches: Iterator[Any], past: int) -> None:
        self.batches, self.past = batches, past

    def __next__(self) -> Any:
        if self.past:
            self.past -= 1
            return None
        return next(self.batches)

    def skip_iter(self, count: int) -> None:
        self.past -= count


def continue_with(loop: IterBasedTrainLoop, batches: Iterator[Any]) -> None:
    """Feed `batches` to a loop from its present step on.

    A resumed loop first discards one batch per past step: with `next` in MMEngine 0.10.7, and with `skip_iter` in
    onedl-mmengine. Neither must reach the real batches.
    """
    loop.fast_forward_on_resume = False
    loop.dataloader_iterator = _AlreadyAdvanced(batches, loop.iter)
