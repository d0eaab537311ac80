"""Finding the setting behind an exception from inside a model, by the modules and tensors in its traceback."""

import inspect
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class _Call(NamedTuple):
    name: str  # as the config has it, such as model.decode_head
    module: nn.Module
    inputs: list[Tensor]


def wrong_setting(error: Exception, model: nn.Module) -> str | None:
    """A message that names the setting and its cure, or None if the cause is none of those known here."""
    for call in _calls(error, model):
        if message := _wrong_channels(call) or _single_value(call):
            return message
    return None


def _calls(error: Exception, model: nn.Module) -> Iterator[_Call]:
    """The calls of the model's modules that the error came through, outermost first, and one for each module."""
    names = {id(module): name for name, module in model.named_modules(prefix="model")}
    for frame, _ in traceback.walk_tb(error.__traceback__):
        arguments = inspect.getargvalues(frame)
        module = arguments.locals.get("self")
        first = [*arguments.args[1:], arguments.varargs][0]
        if id(module) in names and (inputs := list(_tensors(arguments.locals.get(first or "")))):
            yield _Call(names.pop(id(module)), module, inputs)  # type: ignore[arg-type]


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _wrong_channels(call: _Call) -> str | None:
    """The message for a head or a neck whose `in_channels` or `in_index` does not fit its feature maps."""
    part = call.name.rstrip("0123456789.").removeprefix("model.")
    given = getattr(call.module, "in_channels", None)
    if part not in ("neck", "head", "decode_head", "auxiliary_head") or given is None:
        return None
    widths = [each.shape[1] for each in call.inputs if each.ndim > 1]
    index = getattr(call.module, "in_index", -1 if isinstance(given, int) else range(len(widths)))
    try:
        wanted = widths[index] if isinstance(index, int) else [widths[each] for each in index]
    except IndexError:
        return f"`{call.name}.in_index` is {index}, but there are {len(widths)} feature maps. Count them from 0."
    if getattr(call.module, "input_transform", None) == "resize_concat":  # such a head keeps only their sum
        fits = given == sum(wanted)  # type: ignore[arg-type]
    else:
        fits = wanted == (given if isinstance(given, int) else list(given))
    if fits:
        return None
    return f"`{call.name}.in_channels` is {given}, but its feature maps have {wanted} channels. Set it to {wanted}."


def _single_value(call: _Call) -> str | None:
    """The message for a BatchNorm behind a global pooling, as in PSPNet and DeepLab, in a batch of one image."""
    shape = call.inputs[0].shape
    if not (isinstance(call.module, _BatchNorm) and call.module.training and shape.numel() == shape[1]):
        return None
    return (
        f"The BatchNorm {call.name} cannot train on a batch of one image, which gives it one value per channel. "
        "Set `train_dataloader.batch_size` to at least 2, and `train_dataloader.drop_last=True` if an epoch can end "
        "on a single image."
    )
