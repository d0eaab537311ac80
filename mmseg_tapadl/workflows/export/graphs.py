"""The two ONNX graphs of a model, of logits and of masks. Each is traced, and then checked against the model."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmseg_tapadl.compat.export import trace_to_onnx
from mmseg_tapadl.config import type_name
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.onnx import open_session
from mmseg_tapadl.inference.prediction import resized
from mmseg_tapadl.inference.windows import Windows

TOLERANCE = 1e-3  # as a share of the largest logit
_MASK_TOLERANCE = 0.02  # the same, for a pixel's class against the best one
# Batch, height and width. Tracing can freeze a size or a padding, so the checks differ from the trace in all of them.
_TRACED = (2, 150, 214)
_CHECKED = ((1, 224, 288), (3, 161, 97))
_CHECKED_MASKS = ((1, 230, 470), (1, 161, 97))
TIED = "If the model is tied to one input size, name it with --size HEIGHT WIDTH."
Size = tuple[int, int] | None


def logits_graph(model: Predictor, size: Size) -> tuple[bytes, str]:
    """Float BGR [batch, 3, height, width] -> logits. It gives the graph, and a sentence on how close it is."""
    axes = {} if size else {0: "batch", 2: "height", 3: "width"}
    free = {"image": axes, "logits": {0: "batch"} if axes and not model.segments else axes}
    example, *shapes = [(1, *size)] * 2 if size else [_TRACED, *_CHECKED]
    model, traced = model.for_tracing(size), io.BytesIO()
    trace_to_onnx(model, model.one_pass, _images(*example).flip(3), traced, free)
    session = open_session(traced.getvalue())
    images = [*(_images(*shape) for shape in shapes), _images(*shapes[0]) / 32]  # the last is a dark frame
    error = torch.stack([_difference(model, session, each) for each in images]).max()
    where = " and ".join(f"{batch} × 3 × {height} × {width}" for batch, height, width in shapes)
    found = f"ONNX Runtime differs from PyTorch by {error:.1e} of the largest logit, on inputs of {where}."
    if not error <= TOLERANCE:
        raise InputError(f"{found} That is too much, so nothing was written. {'' if size else TIED}".strip())
    return traced.getvalue(), found


def mask_graph(model: Predictor, size: Size) -> tuple[bytes, str]:
    """uint8 RGB [batch, height, width, 3] -> uint8 classes at that size, with the resize and any windows inside."""
    resize = _resize_of(model)
    axes = {} if size else {0: "batch", 1: "height", 2: "width"}
    example, *shapes = [(1, *size)] * 2 if size else [(1, *_TRACED[1:]), *_CHECKED_MASKS]
    seen: Any = model.prepare(np.zeros((*example[1:], 3), np.uint8))[1][0].bgr.shape[1:]
    seen = tuple(map(min, seen, model.windows.size)) if model.windows else tuple(seen)
    traceable, traced = model.for_tracing(seen if size else None), io.BytesIO()
    traceable = traceable.using(windows=model.windows and _TraceableWindows(**vars(model.windows)))
    method = partial(_segment, traceable, resize)
    trace_to_onnx(traceable, method, _bytes(_images(*example)), traced, {"image": axes, "mask": axes})
    session = open_session(traced.getvalue())
    shortfalls = torch.cat([_shortfall(model, session, _bytes(_images(*shape))).flatten() for shape in shapes])
    where = " and ".join(f"{width} × {height}" for _, height, width in shapes)
    found = (
        f"Its masks match PyTorch's on {(shortfalls == 0).double().mean():.2%} of the pixels of test images of {where}."
    )
    if not shortfalls.max() <= _MASK_TOLERANCE:
        raise InputError(f"{found} The others are no near ties, so nothing was written. {'' if size else TIED}".strip())
    return traced.getvalue(), found


def _resize_of(model: Predictor) -> Mapping[str, Any]:
    """The settings of the test pipeline's `Resize`, or none. The pipeline must do no more to an image than that."""
    if not model.segments:
        raise InputError(f"{model.name} is a classifier, and has no masks. Drop --output mask.")
    plumbing = ("LoadImageFromFile", "LoadAnnotations", "PackSegInputs")
    steps = [step for step in model.pipeline if type_name(step) not in plumbing]
    for place, step in enumerate(steps):
        usual = step.get("interpolation", "bilinear") == "bilinear" and step.get("backend", "cv2") == "cv2"
        if place or type_name(step) != "Resize" or not step.get("scale") or not usual:
            raise InputError(
                f"--output mask can hold one bilinear `Resize` to a `scale`, but not the test pipeline's {dict(step)}. "
                "Export the logits, or remove that step."
            )
    return steps[0] if steps else {}


def _segment(model: Predictor, resize: Mapping[str, Any], image: Tensor) -> Tensor:
    """`Predictor.segment` in operations whose trace holds for any size."""
    sides = torch._shape_as_tensor(image)[1:3]
    if resize:
        scale = np.broadcast_to(resize["scale"], 2).tolist()
        size = torch.tensor(scale[::-1])
        if resize.get("keep_ratio"):  # in float64, which rounds a half as MMCV does
            exact, limits = sides.double(), torch.tensor(sorted(scale)).double()
            factor = (limits / torch.stack([exact.min(), exact.max()])).min()
            size = (exact * factor + 0.5).long()
        image = _resize(image, sides, size)
    bgr = image.permute(0, 3, 1, 2).float().flip(1)
    original: Any = sides.unbind()
    logits = F.interpolate(model.logits(bgr), original, mode="bilinear", align_corners=model.align_corners)
    if model.threshold is None:
        return logits.argmax(1).byte()
    return ((logits[:, 1] - logits[:, 0]).sigmoid() > model.threshold).byte()


def _resize(image: Tensor, sides: Tensor, size: Tensor) -> Tensor:
    """OpenCV's bilinear resize of bytes, with its fixed-point rounding, as one grey level can change a mask."""
    (rows, down), (columns, across) = (_neighbours(sides[axis], size[axis]) for axis in (0, 1))
    total: Any = 2
    for row, weight in zip(rows, down, strict=True):
        lines = image.index_select(1, row)
        left, right = (lines.index_select(2, column).int() for column in columns)
        blended = (left * across[0][:, None] + right * across[1][:, None]).div(16, rounding_mode="trunc")
        total = total + (blended * weight[:, None, None]).div(1 << 16, rounding_mode="trunc")
    return total.div(4, rounding_mode="trunc")


def _neighbours(old: Tensor, new: Any) -> tuple[list[Tensor], list[Tensor]]:
    """For each place along a resized axis, the two old places around it, and their weights out of 2048."""
    centres = (torch.arange(new).double() + 0.5) * (old.double() / new.double()) - 0.5
    before = centres.floor()
    weight = ((centres - before) * 2048 + 0.5).int()
    return [(before + step).clamp(min=0).long().minimum(old - 1) for step in (0, 1)], [2048 - weight, weight]


class _TraceableWindows(Windows):
    """All windows in one pass, cut and joined by index, so that their number may follow the image's size."""

    def slide(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        count, (height, width) = inputs.shape[0], torch._shape_as_tensor(inputs)[2:].unbind()
        rows, columns = (self._places(*pair) for pair in enumerate((height, width)))  # each (windows, pixels)
        (down, tall), (across, wide) = rows.shape, columns.shape
        windows = inputs.index_select(2, rows.flatten()).index_select(3, columns.flatten())
        windows = windows.reshape(count, 3, down, tall, across, wide).permute(0, 2, 4, 1, 3, 5)
        logits = network(windows.reshape(-1, 3, tall, wide))
        logits = logits.reshape(count, down, across, -1, tall, wide).permute(0, 3, 1, 4, 2, 5)
        logits = logits.reshape(count, -1, down * tall, across * wide)
        return _mean_by_place(_mean_by_place(logits, columns, width).transpose(2, 3), rows, height).transpose(2, 3)

    def _places(self, axis: int, length: Any) -> Tensor:
        window: Any = length.clamp(max=self.size[axis])
        starts = torch.arange(0, length - window + self.stride[axis], self.stride[axis]).minimum(length - window)
        return starts[:, None] + torch.arange(window)


def _mean_by_place(values: Tensor, places: Tensor, length: Any) -> Tensor:
    """Along the last axis, the mean of the values that belong to each of `length` places."""
    places = places.flatten()
    sums = values.new_zeros(*values.shape[:3], length).scatter_add(3, places.expand_as(values), values)
    return sums / values.new_zeros(length).scatter_add(0, places, torch.ones_like(places).float())


def _images(batch: int, height: int, width: int) -> Tensor:
    """Blocks of colour under noise, as noise alone looks the same everywhere to the deeper layers."""
    random = torch.Generator().manual_seed(0)
    blocks = F.interpolate(torch.rand(batch, 3, 5, 5, generator=random), (height, width))
    return 192 * blocks + 63 * torch.rand(blocks.shape, generator=random)


def _bytes(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).byte().contiguous()


def _difference(model: Predictor, session: Any, images: Tensor) -> Tensor:
    expected, found = model.one_pass(images), torch.from_numpy(session.run(None, {"image": images.numpy()})[0])
    if found.shape != expected.shape:
        raise ValueError(f"its output is {list(found.shape)} and not {list(expected.shape)}")
    return (found - expected).abs().max() / expected.abs().max()


def _shortfall(model: Predictor, session: Any, image: Tensor) -> Tensor:
    """For each pixel, how far PyTorch's logit of the graph's class is below the best, as a share of the largest."""
    mask = torch.from_numpy(session.run(None, {"image": image.numpy()})[0])
    logits = resized(model.image_logits([model.prepare(image[0].numpy())[1]]), image.shape[1:3], model.align_corners)
    if model.threshold is not None:
        logits[:, 1] -= torch.tensor(model.threshold).logit()
    return (logits.amax(1) - logits.gather(1, mask[:, None].long())[:, 0]) / logits.abs().max()
