"""Converting an ONNX graph to float16 or INT8, and measuring what that gains and loses."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mmseg_tapadl.config import scope_of
from mmseg_tapadl.datasets.conditions import OTHER, has_conditions
from mmseg_tapadl.datasets.samples import samples_of
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import score
from mmseg_tapadl.evaluation.comparison import compare, sides_of
from mmseg_tapadl.evaluation.report.formats import as_text
from mmseg_tapadl.inference import Predictor, latency
from mmseg_tapadl.inference.onnx import Onnx

_PER_CONDITION = 16  # images on which the ranges of INT8 are measured
_SCORED = 200  # images, at most
_REPEATS = 5


class Quantiser:
    """Lowers the precision of a model's graph. It finds the images at once, so that a fault shows before the trace."""

    def __init__(self, model: Predictor, precision: str) -> None:
        if not model.segments:
            raise InputError(f"--precision is for segmentors, and {model.name} is a classifier.")
        self.model, self.precision, self.images = model, precision, {}
        self.has_data = bool(model.cfg and model.cfg.get("train_dataloader"))  # a checkpoint's own config has none
        if precision == "int8":
            if not self.has_data:
                raise InputError("INT8 is calibrated on your images. Name the model's config in front of the model.")
            self.images = _calibration_images(model.cfg)

    def convert(self, proto: Any) -> tuple[bytes, str]:
        """The converted graph, and tables of how it differs."""
        with tempfile.TemporaryDirectory() as folder:
            full, lowered = Path(folder, "fp32.onnx"), Path(folder, f"{self.precision}.onnx")
            full.write_bytes(proto.SerializeToString())
            with _without_advice():
                if self.precision == "int8":
                    self._to_int8(proto, full, lowered)
                else:
                    lowered.write_bytes(_to_float16(proto))
            timings = latency.measure([Onnx(path, threads=1) for path in (full, lowered)], None, _REPEATS)
            lines = [latency.describe(timings, 1), self._scores([full, lowered], Path(folder))]
            if self.images:
                counts = ", ".join(f"{len(files)} of {name}" for name, files in self.images.items())
                lines.insert(0, f"Calibrated on these images: {counts}.")
            return lowered.read_bytes(), "\n".join(lines)

    def _to_int8(self, proto: Any, full: Path, lowered: Path) -> None:
        """Static quantisation of the layers with weights. Depthwise convolutions stay in float, as they suffer most."""
        from onnxruntime import quantization

        model = Onnx(full)
        views = (model.prepare(file)[1][0] for files in self.images.values() for file in files)
        feeds = ({"image": model.graph_input(view.bgr[None]).numpy()} for view in views)
        grouped = [
            node.name
            for node in proto.graph.node
            if any(each.name == "group" and each.i > 1 for each in node.attribute)
        ]
        quantization.quantize_static(
            full,
            lowered,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=["Conv", "MatMul"],
            nodes_to_exclude=grouped,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options=dict(MatMulConstBOnly=True),
        )

    def _scores(self, files: list[Path], folder: Path) -> str:
        if not self.has_data:
            return "Its mIoU was not measured. With the model's config in front of the model, it is."
        try:
            options: dict = dict(max_images=_SCORED, allow_test_photos=True, workers=0)
            entries = score(files, "clean", config=self.model.cfg, work_dir=folder, quiet=True, **options)
        except InputError as error:
            return f"Its mIoU could not be measured: {error}"
        before, after = sides_of([{"clean": entry} for entry in entries])
        return as_text(compare(before, after, by_class=False)[0])


def _to_float16(proto: Any) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return convert_float_to_float16(proto, keep_io_types=True).SerializeToString()


def _calibration_images(cfg: Any) -> dict[str, list[str]]:
    """By condition. The validation images serve for those conditions that the training images lack."""
    found: dict[str, list[str]] = {}
    for loader in filter(None, (cfg.train_dataloader, cfg.get("val_dataloader"))):
        with scope_of(cfg):
            samples = samples_of(loader, labelled=False)
        for name, indices in (samples.conditions or {OTHER: [*range(len(samples))]}).items():
            chosen = [
                samples.infos[indices[place]]["img_path"] for place in evenly_spaced(len(indices), _PER_CONDITION)
            ]
            found.setdefault(name, chosen)
    return found if has_conditions(found) else {"the training set": found[OTHER]}


@contextmanager
def _without_advice() -> Iterator[None]:
    """ONNX Runtime's tools log advice on their own options to the root logger."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
