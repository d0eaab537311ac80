"""torch's tracing ONNX exporter, and the ops of shipped models that it lacks or gets wrong."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

OPSET = 18  # the first with antialiased resizing


def trace_to_onnx(
    model: nn.Module, method: Callable, example: Tensor, file: Any, axes: Mapping[str, Mapping[int, str]]
) -> None:
    """Trace a method of `model`. `axes` names the input, then the output, and the free axes of each. Check the result.

    torch 2.9 made `torch.export` its default and deprecated tracing. Tracing is ten times as fast on FAN, and is the
    same from torch 2.6 on. It warns of every size that it may have frozen, which only a check can settle.
    """
    source, result = axes
    with warnings.catch_warnings(), _traceable_grids(model):
        warnings.simplefilter("ignore")
        torch.onnx.register_custom_op_symbolic("aten::_upsample_bicubic2d_aa", _antialiased_bicubic, OPSET)
        torch._C._jit_set_onnx_log_enabled(False)  # or a failure prints the whole graph
        torch.onnx.export(
            _WithPlainOps(model, method).eval(),
            (example,),
            file,
            input_names=[source],
            output_names=[result],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )


def uncompile(model: nn.Module) -> None:
    """Undo `Module.compile` throughout, for which torch has no call. Neither tracing nor hooks reach compiled code."""
    for module in model.modules():
        module._compiled_call_impl = None


@contextmanager
def _traceable_grids(model: nn.Module) -> Iterator[None]:
    """timm's patch embedding rounds its grid up with `math.ceil`, which a trace would keep as a constant."""
    embeddings: list[Any] = [module for module in model.modules() if hasattr(module, "dynamic_feat_size")]
    embeddings = [module for module in embeddings if module.dynamic_img_pad]
    for module in embeddings:
        module.dynamic_feat_size = partial(_grid, module.patch_size)
    try:
        yield
    finally:
        for module in embeddings:
            del module.dynamic_feat_size


def _grid(patch: tuple[int, int], size: tuple[int, int]) -> tuple[int, ...]:
    return tuple((side + step - 1) // step for side, step in zip(size, patch, strict=True))


def _antialiased_bicubic(graph: Any, image: Any, size: Any, *options: Any) -> Any:
    """How timm resizes a position table."""
    leading = graph.op("Gather", graph.op("Shape", image), graph.op("Constant", value_t=torch.tensor([0, 1])))
    sizes = graph.op("Concat", leading, size, axis_i=0)
    unused = graph.op("Constant", value_t=torch.empty(0))
    filtering = dict(mode_s="cubic", cubic_coeff_a_f=-0.5, antialias_i=1, exclude_outside_i=1)
    return graph.op("Resize", image, unused, unused, sizes, **filtering)


class _WithPlainOps(nn.Module):
    def __init__(self, model: nn.Module, method: Callable) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, image: Tensor) -> Tensor:
        with _PlainOps():
            return self.method(image)


class _PlainOps(TorchFunctionMode):
    """The exporter freezes the sizes after an `unflatten`, and refuses most adaptive pooling, as in UPerNet.

    ONNX Runtime adds up a mean in float32 one value after another, which over a whole image loses most digits.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is Tensor.unflatten and not kwargs:
            x, axis, sizes = args
            return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis:][1:])
        if func is F.adaptive_avg_pool2d and isinstance(args[1], int) and args[1] > 1:
            x, cells = args
            return _averaging(x.shape[-2], cells) @ x @ _averaging(x.shape[-1], cells).T
        if (
            func is Tensor.mean
            and kwargs == {"keepdim": True}
            and args[1:]
            and isinstance(args[1], tuple)
            and len(args[1]) > 1
        ):
            x, axes = args
            rough = _mean_by_axis(x, axes)
            return rough + _mean_by_axis(x - rough, axes)
        return func(*args, **(kwargs or {}))


def _mean_by_axis(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    for axis in sorted(axes, reverse=True):
        x = x.mean(axis, keepdim=True)
    return x


def _averaging(length: int, cells: int) -> Tensor:
    """[cells, length]: each cell averages the places that it overlaps."""
    cell, place = torch.arange(cells)[:, None], torch.arange(length)
    overlaps = (((place + 1) * cells > cell * length) & (place * cells < (cell + 1) * length)).float()
    return overlaps / overlaps.sum(1, keepdim=True)
