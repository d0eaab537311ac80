"""The teacher: the model that gives unlabelled images their pseudo-labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.hooks import EMAHook
from mmengine.registry import MODELS
from mmengine.runner import Runner
from torch import Tensor

from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError, naming_mistakes
from mmseg_tapadl.inference import Predictor, load
from mmseg_tapadl.inference.openmmlab import wrap

AVERAGE = "average"


def build_teacher(teacher: Any, runner: Runner, device: torch.device) -> Predictor:
    if teacher != AVERAGE:
        return load_teacher(teacher, device)
    averaging = next((hook for hook in runner.hooks if isinstance(hook, EMAHook)), None)
    if averaging is None:
        raise InputError('`unlabelled.teacher="average"` needs averaged weights. Set `ema = dict(momentum=0.002)`.')
    return wrap(averaging.ema_model.module, runner.cfg)


def load_teacher(teacher: Any, device: str | torch.device) -> Predictor:
    if isinstance(teacher, str | Path):
        return load(teacher, device=device)
    if isinstance(teacher, Mapping) and teacher.keys() == {"config", "checkpoint"}:
        return load(teacher["config"], teacher["checkpoint"], device=device)
    if isinstance(teacher, Mapping) and "type" in teacher:
        with naming_mistakes("`unlabelled.teacher`"):
            built = MODELS.build(dict(teacher))
        if isinstance(built, Predictor):
            return built.to(device)
    raise InputError(
        f'`unlabelled.teacher` is {teacher!r}. Give a checkpoint, a training folder, an ONNX file, "average", '
        "dict(config=..., checkpoint=...), or dict(type=...) with a registered function that returns a Predictor."
    )


class Labeller:
    """Turns a teacher's classes into the student's, by name. One that the student lacks is ignored."""

    def __init__(self, teacher: Predictor, classes: Sequence[str], threshold: float) -> None:
        if missing := [name for name in classes if name not in teacher.classes]:
            raise InputError(
                f"The teacher {teacher.name} has no class {missing[0]!r}, so it would label it as something else. "
                f"Its classes are {', '.join(teacher.classes)}. Choose a teacher that was trained on your classes."
            )
        if threshold and not teacher.has_confidence:
            raise InputError(f"The teacher {teacher.name} gives no probabilities. Set `unlabelled.threshold=0`.")
        self.teacher, self.threshold = teacher, threshold
        self.table = torch.tensor([classes.index(name) if name in classes else IGNORE for name in teacher.classes])

    def translate(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the teacher's, in the student's classes."""
        return self.table.numpy().astype(np.uint8)[mask]

    def label_image(self, path: str, bit_depth: int | None) -> np.ndarray:
        """The (H, W) labels of a whole image, which the teacher sees at its own scale and with its own `tta`."""
        found = self.teacher.predict(path, bit_depth=bit_depth)
        labels = self.translate(found.mask)
        if self.threshold and found.confidence is not None:
            labels[found.confidence < self.threshold] = IGNORE
        return labels

    @torch.no_grad()
    def label_crops(self, crops: Tensor) -> Tensor:
        """[N, 3, H, W] BGR from 0 to 255 -> [N, 1, H, W] labels, on the teacher's device."""
        confidence, best = self.teacher.eval().logits(crops).softmax(1).max(1, keepdim=True)
        return torch.where(confidence >= self.threshold, self.table.to(best.device, non_blocking=True)[best], IGNORE)
