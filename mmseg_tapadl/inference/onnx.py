"""Our exported ONNX files as Predictors, and the metadata that makes a file enough."""

import json
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor, nn

from mmseg_tapadl import devices
from mmseg_tapadl.checkpoints import ModelRecord
from mmseg_tapadl.checkpoints.record import parse_record, split_training
from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.description import file_hash, plain
from mmseg_tapadl.errors import InputError, naming_mistakes, optional
from mmseg_tapadl.inference.classes import dataset_classes
from mmseg_tapadl.inference.prediction import Prediction
from mmseg_tapadl.inference.predictor import Predictor
from mmseg_tapadl.inference.views import View, all_steps, other_step, plain_pipeline
from mmseg_tapadl.inference.windows import Windows, windows_of
from mmseg_tapadl.models.padding import pad

VERSION = 3
_SETTINGS = ("align_corners", "threshold", "has_confidence", "bit_depth")
_SIZES = ("scale", "scale_factor", "size", "crop_size")  # OpenCV wants tuples, which JSON lacks
# How protobuf spells a node of a type, or a cast to float16, so that no `onnx` package is needed to find one.
_MARKS = {
    **{bytes([0x22, len(op)]) + op: torch.int8 for op in (b"DequantizeLinear", b"DynamicQuantizeLinear")},
    b"\x0a\x02to\x18\x0a": torch.float16,
}
_PIPELINES = ("pipeline", "tta_pipeline")


def metadata(model: Predictor) -> dict[str, str]:
    """What an export of `model.one_pass` says about itself. Each value is JSON."""
    pipeline = model.using(tta=False).pipeline
    resize: Any = next((step for step in pipeline if type_name(step) == "Resize"), {})
    inference = {key: getattr(model, key) for key in _SETTINGS} | dict(
        windows=model.windows and vars(model.windows),
        pipeline=pipeline,
        tta_pipeline=model.cfg.get("tta_pipeline") if model.cfg else model.using(tta=True).pipeline,
    )
    found = dict(
        format_version=VERSION,
        classes=model.classes,
        palette=model.palette,
        channel_order="rgb" if getattr(model, "reads_rgb", False) else "bgr",
        scale=resize.get("scale"),
        temperature=model.temperature,
        inference=inference,
        record=model.record_data(),
    )
    return {key: json.dumps(plain(value)) for key, value in found.items()}


def open_session(content: bytes, threads: int | None = None) -> Any:
    """An ONNX Runtime session on the CPU. By default it has as many threads as torch."""
    runtime = optional("onnxruntime", "onnxruntime", "Running an ONNX file")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or min(torch.get_num_threads(), devices.cores())
    return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class Onnx(Predictor):
    """The Predictor of an exported ONNX file. It runs on the CPU and has no gradient.

    A config's pipeline and windows replace those in the file. A graph of one fixed size slides over larger images, and
    smaller ones are padded to it with the mean colour. A graph of masks holds its own resize and windows, so it gets
    each image as it is, and has no probabilities.
    """

    compiles = False

    def __init__(self, path: Path, cfg: Config | None = None, threads: int | None = None) -> None:
        try:
            content = path.read_bytes()
            self._session = open_session(content, threads)
        except InputError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{path} cannot be read as an ONNX file ({error}). Export it again.") from None
        self._hash, self._shape = file_hash(path), self._session.get_inputs()[0].shape
        stored = self._session.get_modelmeta().custom_metadata_map
        if stored.get("format_version") not in map(str, range(1, VERSION + 1)):
            raise InputError(f"{path} was not written by `mmseg-tapadl export`, or by a later release of it.")
        if len(self._session.get_outputs()[0].shape) == 2:
            raise InputError(f"{path} is a classifier, and only segmentors run as ONNX here. Name its checkpoint.")
        with naming_mistakes(f"The model in {path}"):
            record = parse_record(stored["record"], path) if "record" in stored else None
            stored = {key: json.loads(stored[key]) for key in ("classes", "palette", "inference") if key in stored}
            if cfg is not None or "inference" not in stored:
                stored = _from_config(path, stored, cfg)
            super().__init__(nn.Identity(), stored["classes"], palette=stored["palette"])
            inference = stored["inference"]
            vars(self).update({key: inference[key] for key in _SETTINGS if key in inference})
            self.record = record or _record_of_format_2(stored)
            self.fits = self.record.fits
            self.windows = inference["windows"] and Windows(**inference["windows"])
            self._pipelines = [inference[key] if cfg else _steps(path, inference[key]) for key in _PIPELINES]
        self._gives_masks = self._session.get_outputs()[0].name == "mask"
        self._scale = next((step.get("scale") for step in self._pipelines[0] if type_name(step) == "Resize"), None)
        self._dtype = next((dtype for mark, dtype in _MARKS.items() if mark in content), torch.float32)
        sides = self._shape[1:3] if self._gives_masks else self._shape[2:]
        self._size = tuple(sides) if isinstance(sides[0], int) else None
        if self._gives_masks:
            self.has_confidence, self.windows, self._pipelines = False, None, [plain_pipeline(), []]
        elif self._size and not (self.windows and all(map(operator.le, self.windows.size, self._size))):
            self.windows = Windows(self._size, [max(1, side * 3 // 4) for side in self._size])
        self.name, self.source, self.cfg = path.stem, str(path), cfg
        self._graphs_temperature = self.temperature  # taken out again, as windows and views are merged without it

    @property
    def pipeline(self) -> list:
        if not self._pipelines[self.tta]:
            lacks = "probabilities" if self._gives_masks else "a `tta_pipeline`"
            raise InputError(f"--tta needs {lacks}, and {self.name} was exported with none. Drop --tta.")
        return self._pipelines[self.tta]

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    def _describe(self) -> dict[str, Any]:
        return super()._describe() | dict(weights=self._hash)

    def normalise(self, bgr: Tensor) -> Tensor:
        if bgr.requires_grad or self.amp:
            raise InputError(f"{self.name} is an ONNX file, which has no gradient and no --amp. Use its checkpoint.")
        return bgr.float()

    @property
    def usual_size(self) -> tuple[int, ...]:
        """The height and width of a landscape image of the size that the model was made for."""
        return self._size or tuple(sorted(np.broadcast_to(self._scale or 512, 2).tolist()))

    def graph_input(self, bgr: Tensor) -> Tensor:
        """What the graph gets for (N, 3, H, W) BGR views, or for the middle window of them."""
        for axis, side in enumerate(self.windows.size if self.windows else (), 2):
            bgr = bgr.narrow(axis, max(0, bgr.shape[axis] - side) // 2, min(side, bgr.shape[axis]))
        if self._gives_masks:
            if self._size and bgr.shape[2:] != self._size:
                raise RuntimeError(f"it was exported with --size {self._size[0]} {self._size[1]}, and takes no other")
            return bgr.flip(1).permute(0, 2, 3, 1).byte().contiguous()
        if self._size and bgr.shape[2:] != self._size:
            colour = self._mean_colour()
            return pad(bgr - colour, self._size) + colour
        return bgr.float().contiguous()

    def run_graph(self, inputs: Tensor) -> Tensor:
        batch = self._shape[0]
        parts = inputs.split(batch if isinstance(batch, int) else len(inputs))
        try:
            outputs = [self._session.run(None, {"image": part.contiguous().numpy()})[0] for part in parts]
        except Exception as error:
            raise RuntimeError(error) from error
        return torch.cat([torch.from_numpy(output) for output in outputs])

    def _network(self, inputs: Tensor) -> Tensor:
        if self._gives_masks:
            raise InputError(f"{self.name} gives masks, and this needs logits. Export it without --output mask.")
        return self.run_graph(self.graph_input(inputs)) * self._graphs_temperature

    def _predictions(self, batch: list[Sequence[View]], stride: int) -> list[Prediction]:
        if not self._gives_masks:
            return super()._predictions(batch, stride)
        inputs = self.graph_input(self.normalise(torch.stack([view.bgr for (view,) in batch])))
        return [Prediction(mask, None) for mask in self.run_graph(inputs)]

    def _mean_colour(self) -> Tensor:
        """The BGR pixel that the graph normalises to 0, or grey where the file does not say."""
        settings = (self.record.config.get("model") or {}).get("data_preprocessor") or {}
        mean = torch.tensor(settings.get("mean") or [127.5], dtype=torch.float32)[:, None, None]
        return mean.flip(0) if settings.get("bgr_to_rgb") or settings.get("rgb_to_bgr") else mean


def _record_of_format_2(stored: dict[str, Any]) -> ModelRecord:
    training, seen = split_training(stored["inference"].get("trained", {}))
    sizes = training.get("chosen_on", {}).pop("photos", None) or {}
    if sizes:
        del training["chosen_on"]
    known = dict(dataset_meta=dict(classes=stored["classes"]), fits=stored["inference"].get("fits", {}))
    return ModelRecord(
        weights=training.pop("weight_set", None), training=training, seen=seen, selection_sizes=sizes, **known
    )


def _from_config(path: Path, stored: dict[str, Any], cfg: Config | None) -> dict[str, Any]:
    if cfg is None:
        raise InputError(f"{path} does not say how its images are resized. Name its config too, or export it again.")
    dataset, head = next(leaves(dataset_to_score(cfg))), cfg.model.get("decode_head") or {}
    head = head[-1] if isinstance(head, list | tuple) else head
    names, palette = dataset_classes(dataset, len(stored["classes"]) or None)
    windows = windows_of(cfg.model.get("test_cfg"))
    inference = dict(
        align_corners=head.get("align_corners", False),
        threshold=(head.get("threshold") or 0.3) if head.get("out_channels") == 1 else None,  # the stock default
        bit_depth=dataset.get("bit_depth"),
        windows=windows and vars(windows),
        pipeline=dataset.get("pipeline"),
        tta_pipeline=cfg.get("tta_pipeline"),
    )
    return dict(classes=stored["classes"] or names, palette=palette, inference=stored.get("inference", {}) | inference)


def _steps(path: Path, pipeline: list | None) -> list:
    """MMEngine would import and call any dotted `type`, so a file may name only the usual steps."""
    if name := other_step(pipeline or ()):
        raise InputError(
            f"{path} needs the pipeline step `{name}`, which is not run from a file. Name its config in front of it."
        )
    for step in all_steps(pipeline or ()):
        sizes = {key: tuple(value) for key, value in step.items() if key in _SIZES and isinstance(value, list)}
        step.update(sizes, type=type_name(step))
    return pipeline or []
