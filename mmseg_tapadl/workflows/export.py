"""Writing a model for use elsewhere: its weights as safetensors, or all of it as ONNX."""

import io
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mmseg_tapadl.compat.export import trace_to_onnx, uncompile
from mmseg_tapadl.description import digest
from mmseg_tapadl.errors import InputError, optional
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.onnx import metadata
from mmseg_tapadl.version import __version__

SAFETENSORS_VERSION = 2
TOLERANCE = 1e-3  # as a share of the largest logit
MAX_SIDE = 4096
# Batch, height and width. Tracing can freeze a size or a padding, so the checks differ from the trace in all of them.
_TRACED = (2, 150, 214)
_CHECKED = ((1, 224, 288), (3, 161, 97))
_STAMP = "mmseg_tapadl_version"


def check_export(checkpoint: str | Path, out: Path, size: tuple[int, int] | None = None) -> None:
    """Refuse what `export` could not do, before a model is loaded."""
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".safetensors") or out.is_dir():
        raise InputError(f"{out} must be a file whose name ends in .onnx or .safetensors.")
    if out.resolve() == Path(checkpoint).expanduser().resolve():
        raise InputError(f"{out} is the checkpoint itself. Choose another name.")
    if size and suffix != ".onnx":
        raise InputError("--size applies to ONNX only.")
    if size and max(size) > MAX_SIDE:
        raise InputError(f"--size takes sides of up to {MAX_SIDE} pixels.")


def is_exported(model: Predictor, out: Path, size: tuple[int, int] | None = None) -> bool:
    """Whether `out` holds this very export already."""
    return out.is_file() and _work(model, size).encode() in out.read_bytes()


def export(model: Predictor, out: Path, size: tuple[int, int] | None = None) -> str:
    """Write `out` in the format of its suffix, and return a description. `size` ties ONNX to one such image."""
    if not model.module.state_dict():  # as for an ONNX file, or a folder of masks
        raise InputError(f"{model.name} has no weights to export. Name a checkpoint or a training folder.")
    content, description = _as_onnx(model, size) if out.suffix.lower() == ".onnx" else _as_safetensors(model)
    with atomic_write(out) as partial:
        partial.write_bytes(content)
    return description


def _work(model: Predictor, size: tuple[int, int] | None) -> str:
    """A hash of all that an export depends on, which the file holds in its metadata."""
    return digest([model.identity(), model.record_data(), size, __version__])


def _as_safetensors(model: Predictor) -> tuple[bytes, str]:
    weights = {
        key: value.clone(memory_format=torch.contiguous_format) for key, value in model.module.state_dict().items()
    }
    stamp = {"format": "pt", "format_version": str(SAFETENSORS_VERSION), _STAMP: __version__}
    stamp.update(weights=model.record.weights or "plain", record=json.dumps(model.record_data()))
    stamp["work"] = _work(model, None)
    return safetensors.torch.save(weights, stamp), f"It holds {len(weights)} tensors."


@torch.no_grad()
def _as_onnx(model: Predictor, size: tuple[int, int] | None) -> tuple[bytes, str]:
    onnx, onnxruntime = (optional(name, "onnx onnxruntime", "ONNX export") for name in ("onnx", "onnxruntime"))
    stamp = {_STAMP: __version__, "work": json.dumps(_work(model, size))}
    uncompile(model)
    traced = io.BytesIO()
    axes = {} if size else {0: "batch", 2: "height", 3: "width"}
    free = {"image": axes, "logits": {0: "batch"} if axes and not model.segments else axes}
    example, *shapes = [(1, *size)] * 2 if size else [_TRACED, *_CHECKED]
    advice = "" if size else " If the model is tied to one input size, name it with --size HEIGHT WIDTH."
    try:
        model = model.for_tracing(size)
        trace_to_onnx(model, model.one_pass, _images(*example).flip(3), traced, free)
        graph = onnx.load_from_string(traced.getvalue())
        onnx.helper.set_model_props(graph, metadata(model) | stamp)
        content = graph.SerializeToString()
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        images = [*(_images(*shape) for shape in shapes), _images(*shapes[0]) / 32]  # the last is a dark frame
        errors = torch.stack([_difference(model, session, each) for each in images])
    except Exception as error:  # neither the exporter's errors nor ONNX Runtime's share a base class
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"This model cannot be exported ({type(error).__name__}: {reason}).{advice}") from error
    where = " and ".join(f"{batch} × 3 × {height} × {width}" for batch, height, width in shapes)
    found = f"ONNX Runtime differs from PyTorch by {errors.max():.1e} of the largest logit, on inputs of {where}."
    if not errors.max() <= TOLERANCE:
        raise InputError(f"{found} That is too much, so nothing was written.{advice}")
    return content, found


def _images(batch: int, height: int, width: int) -> Tensor:
    """Blocks of colour under noise, as noise alone looks the same everywhere to the deeper layers."""
    random = torch.Generator().manual_seed(0)
    blocks = nn.functional.interpolate(torch.rand(batch, 3, 5, 5, generator=random), (height, width))
    return 192 * blocks + 63 * torch.rand(blocks.shape, generator=random)


def _difference(model: Predictor, session: Any, images: Tensor) -> Tensor:
    expected, found = model.one_pass(images), torch.from_numpy(session.run(None, {"image": images.numpy()})[0])
    if found.shape != expected.shape:
        raise ValueError(f"its output is {list(found.shape)} and not {list(expected.shape)}")
    return (found - expected).abs().max() / expected.abs().max()
