"""Around validation: batches of mixed sizes, a trial before the first step, and pictures of the predictions."""

import copy
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from mmengine.visualization import LocalVisBackend

from mmseg_tapadl.engine import state
from mmseg_tapadl.engine.diagnosis import wrong_setting
from mmseg_tapadl.errors import InputError, suggestion

_PICTURES, _WIDTH = 4, 512


class ValidatesMixedSizes:
    """A mixin over a model, whose validation step splits a batch wherever the image size changes."""

    def val_step(self, data: Any) -> Any:
        step = super().val_step  # type: ignore[misc]
        inputs = data.get("inputs") if isinstance(data, dict) else None
        shapes = [getattr(each, "shape", None) for each in inputs] if isinstance(inputs, list) else []
        if len(set(shapes)) <= 1:
            return step(data)
        outputs = []
        for _, group in groupby(range(len(shapes)), shapes.__getitem__):
            indices = list(group)
            part = slice(indices[0], indices[-1] + 1)
            outputs += step({key: value[part] if isinstance(value, list) else value for key, value in data.items()})
        return outputs


class TrialValidationHook(Hook):
    """Validates one image before the first step, so that no mistake in the config waits for the first validation.

    Args:
        wanted: the scores that `save_best` names.
        exact_scores: those that `ExactIoUMetric` will give, which depend on more than one image.
    """

    def __init__(self, wanted: Sequence[str], exact_scores: Sequence[str]) -> None:
        self.wanted, self.exact_scores = wanted, exact_scores

    def before_train(self, runner: Runner) -> None:
        if runner.val_loop is None:
            return
        loader, evaluator = runner.val_dataloader, copy.copy(runner.val_evaluator)
        if not len(loader.dataset):
            raise InputError("The validation set is empty. Check `val_dataloader.dataset` and the data root.")
        evaluator.metrics = copy.deepcopy([each for each in evaluator.metrics if not getattr(each, "output_dir", None)])
        try:
            batch = loader.collate_fn([loader.dataset[0]])
            with torch.no_grad():
                evaluator.process(runner.model.eval().val_step(batch), batch)
            scores = [self._scores(metric) for metric in evaluator.metrics]
        except (InputError, OSError):
            raise
        except Exception as error:  # the config's transforms, model and metrics can raise anything
            raise InputError(
                wrong_setting(error, state.bare_model(runner))
                or f"Validation fails on its first image, with {type(error).__name__}: {error}\n"
                "Check `val_dataloader`, `val_evaluator` and `model.test_cfg`. --debug shows the traceback."
            ) from error
        finally:
            runner.model.train()
        if None not in scores and len(scores) == len(runner.val_evaluator.metrics):
            require_scores(self.wanted, [name for names in scores for name in names or ()])

    def _scores(self, metric: Any) -> list[str] | None:
        """The names of a metric's scores. None for a user's own, which may need more than one image."""
        if type(metric).__name__ == "ExactIoUMetric":
            names = list(self.exact_scores)
        elif type(metric).__module__.startswith(("mmseg.", "mmpretrain.")):
            logger = MMLogger.get_current_instance()
            logger.disabled = True  # or it would print its table
            try:
                names = list(metric.compute_metrics(metric.results))
            finally:
                logger.disabled = False
        else:
            return None
        return [f"{metric.prefix}/{name}" if metric.prefix else name for name in names]


def require_scores(wanted: Sequence[str], given: Sequence[str]) -> None:
    for name in wanted:
        if name not in (*given, "auto"):
            main = ", ".join(each for each in given if not each.startswith("IoU/"))
            raise InputError(f"`save_best` is {name!r}, but validation gives only {main}.{suggestion(name, given)}")


class PicturesHook(Hook):
    """Shows image, label and prediction of a few validation images in TensorBoard, or any other viewer."""

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        viewers = [each for each in runner.visualizer._vis_backends.values() if not isinstance(each, LocalVisBackend)]
        number, rest = divmod(batch_idx, -(-len(runner.val_dataloader) // _PICTURES))
        if rest or runner.rank or not viewers or "pred_sem_seg" not in outputs[0] or "gt_sem_seg" not in outputs[0]:
            return
        image = data_batch["inputs"][0].permute(1, 2, 0).cpu().numpy()
        palette = runner.val_evaluator.dataset_meta.get("palette")
        if image.shape[2] != 3 or image.dtype != np.uint8 or palette is None:
            return
        size = _WIDTH, max(1, _WIDTH * image.shape[0] // image.shape[1])
        panels = [cv2.resize(image[..., ::-1], size, interpolation=cv2.INTER_AREA)]
        colours = np.array([*palette, (0, 0, 0)], np.uint8)  # the last is for ignored pixels
        for mask in (outputs[0].gt_sem_seg, outputs[0].pred_sem_seg):
            classes = mask.data[0].clamp(max=len(palette)).int().cpu().numpy()
            panels.append(colours[cv2.resize(classes, size, interpolation=cv2.INTER_NEAREST)])
        for viewer in viewers:
            viewer.add_image(f"image, label, prediction/{number + 1}", np.hstack(panels), runner.iter)
