"""Predictors for the models that a config builds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmseg_tapadl import devices
from mmseg_tapadl.compat.openmmlab import swaps_channels
from mmseg_tapadl.config import is_classification, type_name
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.description import code_hashes, plain, weights_hash
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.classes import dataset_classes
from mmseg_tapadl.inference.prediction import Prediction
from mmseg_tapadl.inference.predictor import Predictor
from mmseg_tapadl.inference.views import ImageSource, View
from mmseg_tapadl.inference.windows import windows_of
from mmseg_tapadl.models.padding import pad
from mmseg_tapadl.models.recorded import network_settings

_NO_LOGITS = {"MaskFormerHead", "Mask2FormerHead", "SideAdapterCLIPHead"}  # their scores are sums over masks
_INFERENCE = (
    "test_step",
    "forward",
    "predict",
    "inference",
    "slide_inference",
    "whole_inference",
    "postprocess_result",
)


def wrap(model: nn.Module, cfg: Config) -> Predictor:
    """The Predictor of a built model. `cfg` gives its test pipeline and class names, and its data need not exist."""
    if is_classification(cfg):
        return Classifier(model, cfg)
    stock = all(
        getattr(getattr(model, name, None), "__func__", None) is getattr(EncoderDecoder, name) for name in _INFERENCE
    )
    return Segmentor(model, cfg) if stock else OwnInference(model, cfg)


def describe_config(cfg: Config) -> dict[str, Any]:
    """The sections of a description that a model's config gives."""
    return dict(config=plain({key: cfg.get(key) for key in ("model", "data_preprocessor")}), code=code_hashes(cfg))


def tta_pipeline(cfg: Config) -> Sequence:
    if not cfg.get("tta_pipeline"):
        raise InputError("--tta needs a `tta_pipeline`, which the config lacks. Add one, or drop --tta.")
    if type_name(cfg.get("tta_model") or dict(type="SegTTAModel")) != "SegTTAModel":
        raise InputError("--tta averages probabilities as `SegTTAModel` does. Remove the config's other `tta_model`.")
    return cfg.tta_pipeline


class Configured(Predictor):
    """The Predictor of a model from a config. Its own preprocessor normalises, and its test pipeline resizes."""

    cfg: Config
    module: Any

    def __init__(self, model: Any, cfg: Config) -> None:
        self._dataset = next(leaves(dataset_to_score(cfg)))
        classes, palette = self._classes(model)
        super().__init__(model, classes, palette=palette)
        self.cfg, self.name = cfg, Path(cfg.filename or "model").stem
        head: Any = getattr(model, "decode_head", None)
        head = head[-1] if isinstance(head, nn.ModuleList) else head
        self.align_corners = getattr(model, "align_corners", False)
        self.threshold = head.threshold if head is not None and getattr(model, "out_channels", None) == 1 else None
        self.bit_depth = self._dataset.get("bit_depth")
        self.record = getattr(model, "record", self.record)
        self.fits = self.record.fits
        self.has_confidence = not _NO_LOGITS & {kind.__name__ for kind in type(head).__mro__}

    @property
    def pipeline(self) -> Sequence:
        return tta_pipeline(self.cfg) if self.tta else self._dataset.get("pipeline", [])

    def _describe(self) -> dict[str, Any]:
        return dict(describe_config(self.cfg), weights=weights_hash(self.module))

    def _settings(self, described: dict[str, Any]) -> dict[str, Any]:
        packages = {type(module).__module__.partition(".")[0] for module in self.module.modules()}
        uses_own_code = any(name.partition(".")[0] in packages for name in described["code"])
        return dict(model=network_settings(self.cfg.to_dict()), code=described["code"] if uses_own_code else {})

    def normalise(self, bgr: Tensor) -> Tensor:
        batch = dict(inputs=list(bgr), data_samples=[SegDataSample() for _ in bgr])
        return self.module.data_preprocessor(batch, False)["inputs"]

    def _network(self, inputs: Tensor) -> Tensor:
        sizes = dict.fromkeys(("img_shape", "pad_shape", "ori_shape"), inputs.shape[2:])
        return self.module.encode_decode(inputs, [dict(sizes) for _ in range(inputs.shape[0])])

    def _classes(self, model: nn.Module) -> tuple[Any, Any]:
        return dataset_classes(self._dataset, getattr(model, "num_classes", None))


class Segmentor(Configured):
    """An `EncoderDecoder`, or a subclass that leaves its inference as it is."""

    def __init__(self, model: nn.Module, cfg: Config) -> None:
        super().__init__(model, cfg)
        self.windows = windows_of(self.module.test_cfg)

    def normalise(self, bgr: Tensor) -> Tensor:
        """Do a stock preprocessor's work for the whole batch at once, since an export would unroll its loop."""
        stock = self.module.data_preprocessor
        if type(stock) is not SegDataPreProcessor or (stock.test_cfg or {}).get("size"):
            return super().normalise(bgr)
        inputs = (bgr.flip(1) if swaps_channels(stock) and bgr.shape[1] == 3 else bgr).float()
        inputs = (inputs - stock.mean) / stock.std if hasattr(stock, "mean") else inputs
        return pad(inputs, (stock.test_cfg or {}).get("size_divisor") or 1, stock.pad_val)


class OwnInference(Configured):
    """A segmentor that is asked through its `test_step`. It pads and slides for itself, and may return masks alone."""

    compiles = False

    def logits(self, bgr: Tensor) -> Tensor:
        sizes = dict.fromkeys(("img_shape", "ori_shape"), tuple(bgr.shape[2:]))
        samples = self._step([View(each, sizes) for each in bgr])
        if "seg_logits" not in samples[0]:
            raise InputError(
                f"{self.name} returns masks without logits. Use `segment`, without test-time augmentation."
            )
        return torch.stack([_logits(sample) for sample in samples])

    def _predictions(self, batch: list[Sequence[View]], stride: int) -> list[Prediction]:
        if len(batch[0]) > 1:
            return super()._predictions(batch, stride)
        predictions = []
        for sample in self._step([view for (view,) in batch]):
            mask, confidence = sample.pred_sem_seg.data[0], None
            if mask.min() < 0 or mask.max() >= len(self.classes):
                raise InputError(
                    f"The mask of {sample.get('img_path')} holds values outside {len(self.classes)} classes."
                )
            if "seg_logits" in sample:
                chosen = mask[None, ::stride, ::stride].long()
                confidence = (
                    self.apply_temperature(_logits(sample)[:, ::stride, ::stride]).softmax(0).gather(0, chosen)[0]
                )
            predictions.append(Prediction(mask.byte(), confidence))
        return predictions

    def _step(self, views: Sequence[View]) -> list[SegDataSample]:
        samples = [SegDataSample(metainfo=view.meta) for view in views]
        with devices.autocast(self.device, self.amp):
            return self.module.test_step(dict(inputs=[view.bgr for view in views], data_samples=samples))


class Classifier(Configured):
    """An MMPretrain model, whose logits are (N, classes)."""

    segments = compiles = False

    def __init__(self, model: nn.Module, cfg: Config) -> None:
        super().__init__(model, cfg)
        self.classes, self.palette = list((getattr(model, "dataset_meta", None) or {}).get("classes") or ()), []
        self.reads_rgb = type_name(self._dataset).startswith("CIFAR")  # files are decoded as BGR, its archive is not

    def forward(self, pixels: Tensor, size: Sequence[int] | None = None) -> Tensor:
        """(N, classes) logits of RGB from 0 to 1. The pixels are taken as they are, so resize and crop them first."""
        bgr = self._bgr(pixels)
        return self.logits(bgr.flip(1) if self.reads_rgb else bgr)

    def logits(self, bgr: Tensor) -> Tensor:
        """(N, classes) logits of a batch as the test pipeline gives it."""
        inputs = self.normalise(bgr)
        with devices.autocast(self.device, self.amp):
            logits = self.module(inputs, mode="tensor")
            if not isinstance(logits, Tensor):  # a head of several branches merges them only as it predicts
                logits = torch.stack([sample.pred_score for sample in self.module(inputs, mode="predict")]).log()
        return logits.float()

    def one_pass(self, bgr: Tensor) -> Tensor:
        return self.module(self.normalise(bgr), mode="tensor")

    def normalise(self, bgr: Tensor) -> Tensor:
        return self.module.data_preprocessor(dict(inputs=bgr), False)["inputs"]

    def _classes(self, model: nn.Module) -> tuple[Any, Any]:
        return 1, None  # a stand-in until `__init__` sets them, as a Predictor refuses more than 255 classes

    def prepare(self, photo: ImageSource, name: str | None = None, bit_depth: int | None = None) -> Any:
        raise InputError(f"{self.name} is a classifier, and this needs a segmentor.")


def _logits(sample: SegDataSample) -> Tensor:
    """A sample's (classes, H, W) logits. A single channel has been through its sigmoid already."""
    scores = sample.seg_logits.data.float()
    return (
        scores if len(scores) > 1 else torch.cat([1 - scores, scores]).clamp(min=torch.finfo(scores.dtype).tiny).log()
    )
