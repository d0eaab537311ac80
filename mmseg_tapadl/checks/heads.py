"""Whether a model's heads and losses fit each other and the labels."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmseg.registry import DATASETS

from mmseg_tapadl.checks.names import is_stock_segmentor
from mmseg_tapadl.config import blocks, is_classification, type_name
from mmseg_tapadl.datasets.class_folders import folder_labels
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.errors import InputError


def configured_class_count(config: Mapping[str, Any]) -> int | None:
    """The number of classes, if the training set's config or class tells it. Else only the data can."""
    dataset = next(leaves(config["train_dataloader"].get("dataset", {})))
    classes = dataset["metainfo"].get("classes") if isinstance(dataset.get("metainfo"), Mapping) else None
    if classes is None and not is_classification(config) and "metainfo" not in dataset:
        classes = getattr(DATASETS.module_dict.get(type_name(dataset)), "METAINFO", {}).get("classes")
    return len(classes) if isinstance(classes, list | tuple) and classes else None


def check_class_count(config: Mapping[str, Any], count: int | None) -> None:
    """Refuse a head with another number of classes than the data set's `count`, if that is known."""
    if not count:
        return
    for key, head in _heads(config):
        binary = (head["num_classes"], count) == (1, 2)
        if head["num_classes"] != count and not binary and type_name(head) != "STDCHead":  # that one finds edges
            raise InputError(
                f"`{key}.num_classes` is {head['num_classes']}, but the data set has {count} classes. Change one."
            )


def check_class_folders(config: Mapping[str, Any]) -> None:
    """Refuse a classifier with fewer outputs than class folders. It may have more, as on a part of ImageNet."""
    count = max(len(folder_labels(leaf)) for leaf in leaves(config["train_dataloader"]["dataset"]))
    if any(head["num_classes"] < count for _, head in _heads(config)):
        check_class_count(config, count)


def check_metrics(config: Mapping[str, Any]) -> None:
    """Refuse an `ignore_index` that only the metric has. `test` reads no evaluator, and would give another score."""
    for split in ("val", "test"):
        loader = config.get(f"{split}_dataloader") or {}
        if "dataset" not in loader:
            continue
        in_data = {leaf.get("ignore_index") for leaf in leaves(loader["dataset"])}
        for key, metric in blocks(config.get(f"{split}_evaluator"), f"{split}_evaluator"):
            if type_name(metric) == "IoUMetric" and (value := metric.get("ignore_index", 255)) not in (255, *in_data):
                raise InputError(
                    f"`{key}.ignore_index` is {value}, but `{split}_dataloader.dataset` does not ignore that value, so "
                    f"validation and `test` would score different pixels. Set `ignore_index={value}` in the data set."
                )


def check_heads(config: Mapping[str, Any]) -> None:
    if is_classification(config):
        return
    model = config["model"]
    preprocessor = model.get("data_preprocessor") or config.get("data_preprocessor") or {}
    if preprocessor.get("batch_augments") and type_name(model) == "EncoderDecoder":
        raise InputError("`data_preprocessor.batch_augments` needs `model.type` to be TapAdlEncoderDecoder.")
    if not is_stock_segmentor(config):
        return
    own_values = {leaf.get("ignore_index") for leaf in leaves(config["train_dataloader"].get("dataset", {}))}
    for key, head in _heads(config):
        ignored, padding = head.get("ignore_index", 255), preprocessor.get("seg_pad_val", 255)
        if padding != ignored and not (padding == 255 and ignored in own_values):  # which is read as 255
            raise InputError(
                f"`{key}.ignore_index` is {ignored} and `data_preprocessor.seg_pad_val` is {padding}, so padding would "
                "count as a class. Leave both at 255, and set `ignore_index` in the data set."
            )
        losses = head.get("loss_decode") or {"type": "CrossEntropyLoss"}
        for loss in [losses] if isinstance(losses, Mapping) else losses:
            _check_loss(key, head, loss)


def _check_loss(key: str, head: Mapping[str, Any], loss: Mapping[str, Any]) -> None:
    channels, kind = head.get("out_channels") or head["num_classes"], type_name(loss)
    if channels == 1:
        if head["num_classes"] > 2:
            raise InputError(f"`{key}.out_channels` is 1, which works for two classes only, not {head['num_classes']}.")
        softmax = {
            "CrossEntropyLoss": not loss.get("use_sigmoid"),
            "LovaszLoss": loss.get("loss_type") != "binary",
            **dict.fromkeys(("TverskyLoss", "OhemCrossEntropy", "HuasdorffDisstanceLoss"), True),
        }
        if softmax.get(kind):
            raise InputError(
                f"`{key}.out_channels` is 1, and {kind} would take a softmax of that one channel. Use two channels, "
                f"or set `{key}.loss_decode` to a CrossEntropyLoss with `use_sigmoid=True`."
            )
    weights = loss.get("class_weight")
    if isinstance(weights, list | tuple) and len(weights) != channels:
        raise InputError(f"`class_weight` in `{key}.loss_decode` has {len(weights)} entries. It needs {channels}.")
    if "loss" not in loss.get("loss_name", "loss"):
        raise InputError(f"`loss_name` in `{key}.loss_decode` must contain 'loss', or it is not trained on.")


def _heads(config: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for name in ("decode_head", "auxiliary_head", "head"):
        for key, block in blocks(config["model"].get(name), f"model.{name}"):
            if isinstance(block.get("num_classes"), int) and key.rstrip("0123456789.") == f"model.{name}":
                yield key, block
