"""Checking what is asked for, and writing the file."""

import io
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

from mmseg_tapadl.compat.export import uncompile
from mmseg_tapadl.description import digest
from mmseg_tapadl.errors import InputError, optional
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.onnx import metadata
from mmseg_tapadl.models.backbones.base import Backbone
from mmseg_tapadl.models.heads.base import Head
from mmseg_tapadl.version import __version__
from mmseg_tapadl.workflows.export.graphs import TIED, Size, logits_graph, mask_graph
from mmseg_tapadl.workflows.export.precision import Quantiser

SAFETENSORS_VERSION = 2
MAX_SIDE = 4096
GRAPHS = dict(logits=logits_graph, mask=mask_graph)
_STAMP = "mmseg_tapadl_version"


@dataclass(frozen=True)
class Graph:
    """What an ONNX file is to hold. `size` ties it to one image of that height and width."""

    size: Size = None
    output: str = "logits"
    precision: str = "fp32"


def check_export(checkpoint: str | Path, out: Path, graph: Graph) -> None:
    """Refuse what `export` could not do, before a model is loaded."""
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".safetensors", ".pth") or out.is_dir():
        raise InputError(f"{out} must be a file whose name ends in .onnx, .safetensors or .pth.")
    if out.resolve() == Path(checkpoint).expanduser().resolve():
        raise InputError(f"{out} is the checkpoint itself. Choose another name.")
    if graph != Graph() and suffix != ".onnx":
        raise InputError("--size, --output and --precision apply to ONNX only.")
    if graph.size and max(graph.size) > MAX_SIDE:
        raise InputError(f"--size takes sides of up to {MAX_SIDE} pixels.")


def is_exported(model: Predictor, out: Path, graph: Graph) -> bool:
    """Whether `out` holds this very export already. An INT8 file also depends on images, so it never does."""
    return graph.precision != "int8" and out.is_file() and _work(model, graph).encode() in out.read_bytes()


def export(model: Predictor, out: Path, graph: Graph = Graph()) -> str:
    """Write `out` in the format of its suffix, and return a description."""
    if not model.module.state_dict():  # as for an ONNX file, or a folder of masks
        raise InputError(f"{model.name} has no weights to export. Name a checkpoint or a training folder.")
    writers: dict = {".onnx": partial(_as_onnx, graph=graph), ".safetensors": _as_safetensors, ".pth": _as_pth}
    content, description = writers[out.suffix.lower()](model)
    with atomic_write(out) as file:
        file.write_bytes(content)
    return description


def _work(model: Predictor, graph: Graph) -> str:
    """A hash of all that an export depends on, which the file holds in its metadata."""
    return digest([model.identity(), model.record_data(), vars(graph), __version__])


def _as_safetensors(model: Predictor) -> tuple[bytes, str]:
    weights = {
        key: value.clone(memory_format=torch.contiguous_format) for key, value in model.module.state_dict().items()
    }
    stamp = {"format": "pt", "format_version": str(SAFETENSORS_VERSION), _STAMP: __version__}
    stamp.update(weights=model.record.weights or "plain", record=json.dumps(model.record_data()))
    stamp["work"] = _work(model, Graph())
    return safetensors.torch.save(weights, stamp), f"It holds {len(weights)} tensors."


def _as_pth(model: Predictor) -> tuple[bytes, str]:
    """A checkpoint of plain data for stock MMSegmentation, which would load other networks too, and compute wrongly."""
    weights, backbone = model.module.state_dict(), getattr(model.module, "backbone", None)
    ours = {
        "TAP": any("tap" in key.split(".") for key in weights),
        "`standardise`": getattr(model.module, "standardise", False),
        "the norms of a published SegFormer file": any(key.endswith("norm_eps") for key in weights),
        "a backbone of this package": isinstance(backbone, Backbone),
        "a head of this package": any(isinstance(each, Head) for each in model.modules()),
    }
    if part := next((name for name, present in ours.items() if present), None):
        raise InputError(f"{model.name} has {part}, which stock MMSegmentation lacks. Export .safetensors or .onnx.")
    meta = dict(dataset_meta=dict(classes=model.classes, palette=model.palette), work=_work(model, Graph()))
    meta.update(weights=model.record.weights or "plain", exported_record=json.dumps(model.record_data()))
    torch.save(dict(state_dict=dict(weights), meta=meta), content := io.BytesIO())
    return content.getvalue(), "Any adapters are merged into its weights."


@torch.no_grad()
def _as_onnx(model: Predictor, graph: Graph) -> tuple[bytes, str]:
    onnx, _ = (optional(name, "onnx onnxruntime", "ONNX export") for name in ("onnx", "onnxruntime"))
    stamp = {_STAMP: __version__, "work": json.dumps(_work(model, graph))}
    if graph.output == "mask":
        stamp["channel_order"] = json.dumps("rgb")
    quantiser = None if graph.precision == "fp32" else Quantiser(model, graph.precision)
    uncompile(model)
    try:
        traced, description = GRAPHS[graph.output](model, graph.size)
        proto = onnx.load_from_string(traced)
        onnx.helper.set_model_props(proto, metadata(model) | stamp)
        if quantiser:
            content, changes = quantiser.convert(proto)
            return content, f"{description}\n{changes}"
        return proto.SerializeToString(), description
    except InputError:
        raise
    except Exception as error:  # neither the exporter's errors nor ONNX Runtime's share a base class
        reason = str(error).strip().partition("\n")[0][:300]
        advice = "" if graph.size else f" {TIED}"
        raise InputError(f"This model cannot be exported ({type(error).__name__}: {reason}).{advice}") from error
