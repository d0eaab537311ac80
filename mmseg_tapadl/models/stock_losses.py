"""MMSegmentation's losses, corrected for ignored pixels, class weights and mixed precision.

Where a stock loss works and no pixel is ignored, its value stays. No release of MMSegmentation corrects these. Our own
commands build them wherever a config names the stock class, which itself stays as it is.
"""

import copy
import functools
import inspect
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS as ANY_MODELS
from mmseg.models import losses
from mmseg.models.losses.lovasz_loss import flatten_probs, lovasz_softmax, lovasz_softmax_flat
from mmseg.models.losses.utils import get_class_weight, weight_reduce_loss
from mmseg.registry import MODELS
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from mmseg_tapadl.config import blocks


@MODELS.register_module()
class CorrectedCrossEntropyLoss(losses.CrossEntropyLoss):
    """`CrossEntropyLoss` whose `class_weight` works beside ignored pixels, and with `use_sigmoid`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.use_mask:
            self.cls_criterion = _binary_cross_entropy if self.use_sigmoid else _cross_entropy


@MODELS.register_module()
class CorrectedLovaszLoss(losses.LovaszLoss):
    """`LovaszLoss` in float32, which accepts its own defaults and labels with one pixel or none."""

    def __init__(self, *args: Any, **options: Any) -> None:
        if not args and not options.get("per_image"):
            options.setdefault("reduction", "none")
        super().__init__(*args, **options)
        if self.cls_criterion is lovasz_softmax:  # type: ignore[has-type]
            self.cls_criterion = _lovasz_softmax

    def forward(self, cls_score: Tensor, *args: Any, **options: Any) -> Tensor:
        with torch.autocast(cls_score.device.type, enabled=False):
            return super().forward(cls_score.float(), *args, **options)


@MODELS.register_module()
class CorrectedOhemCrossEntropy(losses.OhemCrossEntropy):
    """`OhemCrossEntropy` in float32, which takes the arguments that heads pass and gives 0 if it keeps no pixel."""

    def forward(self, score: Tensor, target: Tensor, **unused: Any) -> Tensor:
        self.class_weight: Any = get_class_weight(self.class_weight)
        with torch.autocast(score.device.type, enabled=False):
            loss = super().forward(score.float(), target)
        return loss.nan_to_num(posinf=torch.inf) + 0 * score.float().mean()


@MODELS.register_module()
class CorrectedDiceLoss(losses.DiceLoss):
    """`DiceLoss` that leaves ignored pixels out, and in which a single channel stands for class 1."""

    activate: bool

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Any = None,
        avg_factor: Any = None,
        reduction_override: str | None = None,
        ignore_index: int = 255,
        **options: Any,
    ) -> Tensor:
        stock = functools.partial(
            super().forward, avg_factor=avg_factor, reduction_override=reduction_override, ignore_index=ignore_index
        )
        if pred.shape == target.shape:
            return stock(pred, target, weight, **options)
        hot, counted = _one_hot(pred, target, ignore_index)
        if weight is not None and weight.ndim > 1:  # a pixel sampler's
            counted, weight = counted * weight[:, None], None
        pred = pred.float()
        if self.activate:
            pred = pred.sigmoid() if self.use_sigmoid or pred.shape[1] == 1 else pred.softmax(1)
        activate, self.activate = self.activate, False
        try:
            return stock(pred * counted, hot * counted, weight, **options)
        finally:
            self.activate = activate


@MODELS.register_module()
class CorrectedFocalLoss(losses.FocalLoss):
    """`FocalLoss` for any number of channels on any device, without a compiled mmcv."""

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Any = None,
        avg_factor: Any = None,
        reduction_override: str | None = None,
        ignore_index: int = 255,
        **options: Any,
    ) -> Tensor:
        if pred.shape == target.shape:
            return super().forward(pred, target, weight, avg_factor, reduction_override, ignore_index, **options)
        hot, counted = _one_hot(pred, target, ignore_index)
        surprise = F.binary_cross_entropy_with_logits(pred.float(), hot, reduction="none")
        alpha, missed = _per_class(self.alpha, hot), (pred.float().sigmoid() - hot).abs()
        loss = torch.where(hot > 0, alpha, 1 - alpha) * missed**self.gamma * surprise
        loss = loss * _per_class(self.class_weight, hot)
        counted = counted if weight is None else counted * weight.view_as(counted)
        return self.loss_weight * weight_reduce_loss(loss, counted, reduction_override or self.reduction, avg_factor)


@MODELS.register_module()
class CorrectedHuasdorffDisstanceLoss(losses.HuasdorffDisstanceLoss):
    """`HuasdorffDisstanceLoss` for any number of classes, which takes class weights and leaves ignored pixels out."""

    def forward(self, pred: Tensor, target: Tensor, *unused: Any, **also_unused: Any) -> Tensor:
        hot, counted = _one_hot(pred, target, self.ignore_index)
        predicted, _ = _one_hot(pred, pred.argmax(1), self.ignore_index)
        masks = (torch.stack([hot, predicted * counted]) > 0).cpu().flatten(0, 2).numpy()
        depths = torch.stack([torch.from_numpy(distance_transform_edt(mask)) for mask in masks]).to(hot)
        errors = (pred.float().softmax(1) - hot) ** 2 * (depths.view(2, *hot.shape) ** 2).sum(0) * counted
        return self.loss_weight * (errors * _per_class(self.class_weight, hot))[:, 1:].sum(1).mean() / pred.shape[1]


_CORRECTED = (
    *(CorrectedCrossEntropyLoss, CorrectedDiceLoss, CorrectedFocalLoss),
    *(CorrectedHuasdorffDisstanceLoss, CorrectedLovaszLoss, CorrectedOhemCrossEntropy),
)


def with_corrected_losses(model: Any) -> Any:
    """A copy of a model's config that builds the corrected losses. Call it in the config's default scope."""
    model = copy.deepcopy(model)
    for _, block in blocks(model):
        kind = block.get("type")
        if isinstance(kind, str):
            with ANY_MODELS.switch_scope_and_registry(block.get("_scope_")) as registry:
                kind = registry.get(kind)
        if inspect.isclass(kind) and (corrected := _corrected(kind)):  # type: ignore[arg-type]
            block["type"] = corrected
    return model


@functools.cache
def _corrected(kind: type) -> type | None:
    """A user's subclass of a stock loss gets the correction between itself and the stock class."""
    for corrected in _CORRECTED:
        if kind is corrected.__base__:
            return corrected
        if issubclass(kind, corrected.__bases__) and not issubclass(kind, corrected):
            return type(kind.__name__, (kind, corrected), {"__module__": kind.__module__})
    return None


def _cross_entropy(logits: Tensor, label: Tensor, *args: Any, **options: Any) -> Tensor:
    """Stock looks up the weight of class 255. Where ignored pixels count toward the mean, they get the mean weight."""
    weights = options.get("class_weight")
    if weights is not None and options.get("avg_factor") is None and options.get("reduction", "mean") == "mean":
        ignored, weights = label == options.get("ignore_index", -100), weights.float()
        of_ignored = 0 if options.get("avg_non_ignore") else weights.mean()
        options["avg_factor"] = torch.where(ignored, of_ignored, weights[label.masked_fill(ignored, 0)]).sum()
    return losses.cross_entropy(logits, label, *args, **options)


def _binary_cross_entropy(logits: Tensor, *args: Any, **options: Any) -> Tensor:
    """Stock lays the class weights along the image's width."""
    if options.get("class_weight") is not None and logits.ndim == 4:
        options["class_weight"] = options["class_weight"].view(-1, 1, 1)
    return losses.binary_cross_entropy(logits, *args, **options)


def _lovasz_softmax(
    logits: Tensor,
    label: Tensor,
    classes: Any,
    per_image: bool,
    class_weight: Tensor | None,
    reduction: str,
    avg_factor: Any,
    ignore_index: int = 255,
) -> Tensor:
    """Stock gives an empty tensor for no labelled pixel, and loses an axis for one."""

    def pooled(probabilities: Tensor, label: Tensor) -> Tensor:
        probabilities, label = flatten_probs(probabilities, label, ignore_index)
        if not len(label):
            return probabilities.sum()
        return lovasz_softmax_flat(probabilities.reshape(len(label), -1), label, classes, class_weight)

    probabilities = logits.softmax(1)
    if not per_image:
        return pooled(probabilities, label)
    each = [pooled(image[None], own[None]) for image, own in zip(probabilities, label, strict=True)]
    return weight_reduce_loss(torch.stack(each), None, reduction, avg_factor)


def _one_hot(logits: Tensor, label: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """The target (N, C, H, W), in which a single channel stands for class 1, and the labelled pixels (N, 1, H, W)."""
    classes = torch.arange(logits.shape[1], device=label.device) + (logits.shape[1] == 1)
    label = label[:, None]
    return (label == classes.view(-1, *[1] * (label.ndim - 2))).float(), (label != ignore_index).float()


def _per_class(values: Any, like: Tensor) -> Tensor:
    return like.new_tensor(1.0 if values is None else values).view(-1, *[1] * (like.ndim - 2))
