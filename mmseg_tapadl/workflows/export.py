"""Writing a model for use elsewhere: its weights as safetensors, or all of it as ONNX."""

import io
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from mmengine.config import Config
from torch import Tensor, nn

from mmseg_tapadl.compat.export import trace_to_onnx
from mmseg_tapadl.config import is_classification, load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.models import load_model
from mmseg_tapadl.version import __version__

FORMAT_VERSION = 1
TOLERANCE = 1e-3  # as a share of the largest logit
MAX_SIDE = 4096
# Batch, height and width. Tracing can freeze a size or a padding, so the checks differ from the trace in all of them.
_TRACED = (2, 150, 214)
_CHECKED = ((1, 224, 288), (3, 161, 97))
_STAMP = {"format_version": str(FORMAT_VERSION), "mmseg_tapadl_version": __version__}


def export(config: str | Path | Config, checkpoint: str | Path, out: Path, size: tuple[int, int] | None = None) -> str:
    """Write `out` in the format of its suffix, and return a description. `size` ties ONNX to one such image."""
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".safetensors") or out.is_dir():
        raise InputError(f"{out} must be a file whose name ends in .onnx or .safetensors.")
    if out.resolve() == Path(checkpoint).expanduser().resolve():
        raise InputError(f"{out} is the checkpoint itself. Choose another name.")
    if size and suffix != ".onnx":
        raise InputError("--size applies to ONNX only.")
    if size and max(size) > MAX_SIDE:
        raise InputError(f"--size takes sides of up to {MAX_SIDE} pixels.")
    cfg = load_config(config)
    cfg.get("model", {}).pop("compile_backbone", None)
    model = load_model(cfg, checkpoint)
    content, description = _as_onnx(model, size) if suffix == ".onnx" else _as_safetensors(model)
    with atomic_write(out) as partial:
        partial.write_bytes(content)
    return description


class Deployed(nn.Module):
    """From images [B, 3, H, W] as the test pipeline gives them, 0 to 255, to logits [B, K, H, W] or [B, K]."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> Tensor:
        # The preprocessor itself loops over the batch, which tracing would unroll.
        prepare = self.model.data_preprocessor
        if any(getattr(prepare, name, False) for name in ("channel_conversion", "_channel_conversion", "to_rgb")):
            image = image[:, [2, 1, 0]]
        if hasattr(prepare, "mean"):
            image = (image - prepare.mean) / prepare.std
        if is_classification(self.model.cfg):
            return self.model(image, mode="tensor")
        return self.model.encode_decode(image, [{"img_shape": image.shape[2:]}])


def _as_safetensors(model: nn.Module) -> tuple[bytes, str]:
    weights = {key: value.clone(memory_format=torch.contiguous_format) for key, value in model.state_dict().items()}
    return safetensors.torch.save(weights, {"format": "pt", **_STAMP}), f"It holds {len(weights)} tensors."


@torch.no_grad()
def _as_onnx(model: Any, size: tuple[int, int] | None) -> tuple[bytes, str]:
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise InputError(f"ONNX export needs more packages: pip install onnx onnxruntime ({error})") from None

    deployed, traced = Deployed(model).eval(), io.BytesIO()
    axes = {} if size else {0: "batch", 2: "height", 3: "width"}
    free = {"image": axes, "logits": {0: "batch"} if axes and is_classification(model.cfg) else axes}
    example, *shapes = [(1, *size)] * 2 if size else [_TRACED, *_CHECKED]
    advice = "" if size else " If the model is tied to one input size, name it with --size HEIGHT WIDTH."
    try:
        trace_to_onnx(deployed, _images(*example).flip(3), traced, free)
        graph = onnx.load_from_string(traced.getvalue())
        onnx.helper.set_model_props(graph, {**_STAMP, "classes": json.dumps(model.dataset_meta.get("classes", []))})
        content = graph.SerializeToString()
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        errors = torch.stack([_difference(deployed, session, _images(*shape)) for shape in shapes])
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


def _difference(deployed: Deployed, session: Any, images: Tensor) -> Tensor:
    expected, found = deployed(images), torch.from_numpy(session.run(None, {"image": images.numpy()})[0])
    if found.shape != expected.shape:
        raise ValueError(f"its output is {list(found.shape)} and not {list(expected.shape)}")
    return (found - expected).abs().max() / expected.abs().max()
