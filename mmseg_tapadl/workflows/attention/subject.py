"""A model under analysis."""

from collections.abc import Callable

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from torch import Tensor

from mmseg_tapadl.analysis.attention.probe import AttentionProbe
from mmseg_tapadl.attach import attach
from mmseg_tapadl.attach.block import attached_blocks
from mmseg_tapadl.benchmarks.classification.base import after_geometry
from mmseg_tapadl.compat.export import uncompile
from mmseg_tapadl.config import type_name
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.openmmlab import Classifier, Configured
from mmseg_tapadl.models.padding import pad
from mmseg_tapadl.workflows.attention.photos import Photo

Change = Callable[[np.ndarray, str], np.ndarray]  # of BGR pixels and the photo's name


class Subject:
    """`pictured` is the block that the pictures show: `block`, counted from the end if negative."""

    def __init__(self, name: str, model: Predictor, block: int) -> None:
        if not isinstance(model, Configured):
            raise InputError(f"{name} was not built from a config, so its attention cannot be read. Name a checkpoint.")
        if broken := [key for key, value in model.module.named_parameters() if not value.isfinite().all()]:
            raise InputError(f"The weight `{broken[0]}` of {name} is not finite. Use an earlier checkpoint.")
        self.name, self.model, self.cfg, self.classifier = name, model, model.cfg, isinstance(model, Classifier)
        self._backbone = model.module.backbone
        uncompile(model)
        attach(self._backbone, None, **getattr(model.module, "adapter", {}))
        readable = [each._layer for each in attached_blocks(self._backbone) if each._adapter.adl]
        if block not in readable and not -len(readable) <= block < 0:
            raise InputError(f"--block {block} has no map in {name}. Choose from {', '.join(map(str, readable))}.")
        self.pictured = readable[block] if block < 0 else block

    def probe(self, photo: Photo, change: Change, picture: bool = False) -> tuple[AttentionProbe, np.ndarray]:
        """Also gives the two inputs as RGB pixels. A sliding-window model gets the photo's middle window."""
        model, pixels = self.model, photo.read()
        if isinstance(model, Classifier):
            bgr = _changed_after_cropping(model, pixels, photo.name, change)
        else:
            both = pixels, change(pixels, photo.name)
            bgr = torch.stack([model.prepare(each[..., ::-1], photo.name)[1][0].bgr for each in both])
        settings = getattr(model.module, "test_cfg", None) or {}
        if settings.get("mode") == "slide":
            height, width = settings["crop_size"]
            top, left = max(bgr.shape[2] - height, 0) // 2, max(bgr.shape[3] - width, 0) // 2
            bgr = bgr[..., top : top + height, left : left + width]
        pair = pad(model.normalise(bgr.to(model.device)), 1 if self.classifier else model.multiple)
        probe = AttentionProbe(self._backbone, pair, self.pictured if picture else None)
        if not all(layer.stability.isfinite().all() for layer in probe.layers.values()):
            raise InputError(f"The attention of {self.name} on {photo.name} is not finite. Check the weights.")
        shown = (bgr if getattr(model, "reads_rgb", False) else bgr.flip(1)).permute(0, 2, 3, 1).numpy()
        if shown.dtype != np.uint8:  # the pipeline has normalised it
            shown = np.interp(shown, (shown.min(), shown.max()), (0, 255)).astype(np.uint8)
        return probe, shown


def _changed_after_cropping(model: Classifier, pixels: np.ndarray, name: str, change: Change) -> Tensor:
    """The clean and the changed input of a classifier, whose benchmarks corrupt what is left of a photo."""
    steps = [step for step in model.pipeline if not type_name(step).startswith("Load")]
    cut, order = after_geometry(steps), np.s_[..., ::-1] if model.reads_rgb else np.s_[...]
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        before, after = Compose(steps[:cut]), Compose(steps[cut:])
    state = before(dict(img=pixels[order].copy(), img_path=name, img_shape=pixels.shape[:2]))
    changed = np.ascontiguousarray(change(np.asarray(state["img"])[order], name)[order])
    return torch.stack([after(dict(state, img=each))["inputs"] for each in (state["img"], changed)])
