"""Scores from papers. None of them was reproduced by this project."""

from collections.abc import Mapping
from typing import Any

from mmseg_tapadl.corruptions import PROTOCOLS

_TAP_ADL = "Guo, Stutz and Schiele, ICCV 2023"
_SEGFORMER = "Xie et al., NeurIPS 2021"

# mIoU on Cityscapes val, Cityscapes-C and ACDC test.
_STREETS = {
    "DeepLabv3+ R101": (77.1, 39.4, 41.6),
    "SegFormer-B5": (82.4, 65.8, 62.0),
    "FAN-B": (82.2, 67.3, 60.6),
    "FAN-B + TAP": (82.7, 69.2, 62.7),
    "FAN-B + ADL": (82.4, 69.4, 63.1),
    "FAN-B + TAP + ADL": (82.9, 69.7, 63.6),
}
_PER_CORRUPTION = {
    "DeepLabv3+ R101": (59.1, 56.3, 47.7, 57.3, 13.2, 13.9, 16.3, 36.9, 59.2, 54.5, 41.5, 37.4, 11.9, 47.8, 55.1, 22.7),
    "SegFormer-B5": (69.1, 68.6, 64.1, 69.8, 57.8, 63.4, 52.3, 72.8, 81.0, 77.7, 80.1, 58.8, 40.7, 68.4, 78.5, 49.9),
}
# Top-1 on ImageNet, mCE on -C, mFR on -P, and top-1 on -A and -R.
_IMAGENET = {
    "FAN-B": (83.9, 46.1, 31.3, 39.6, 52.7),
    "FAN-B + TAP": (84.3, 44.9, 30.3, 41.0, 53.9),
    "FAN-B + ADL": (84.0, 44.4, 29.8, 41.4, 54.2),
    "FAN-B + TAP + ADL": (84.3, 43.7, 29.2, 42.3, 54.6),
    "RVT-B": (82.6, 46.8, 31.9, 28.5, 48.7),
    "RVT-B + TAP": (83.0, 45.5, 30.6, 30.0, 49.4),
    "RVT-B + ADL": (82.6, 45.2, 30.2, 30.8, 49.8),
    "RVT-B + TAP + ADL": (83.1, 44.7, 29.6, 32.7, 50.2),
    "DeiT-B": (82.0, 48.5),
    "DeiT-B + TAP + ADL": (82.4, 46.6),
    "Swin-B": (83.4, 54.4),
    "Swin-B + TAP + ADL": (84.0, 51.9),
}


def _column(table: Mapping[str, tuple[float, ...]], column: int, score: str) -> list[dict[str, Any]]:
    return [{"model": model, "source": _TAP_ADL, score: row[column]} for model, row in table.items() if row[column:]]


def _with_details(row: dict[str, Any]) -> dict[str, Any]:
    row = dict(row, clean_mIoU=_STREETS[row["model"]][0])
    if scores := _PER_CORRUPTION.get(row["model"]):
        row.update(source=_SEGFORMER, corruptions=dict(zip(PROTOCOLS["paper"], scores, strict=True)))
    return row


_CITYSCAPES_C = [_with_details(row) for row in _column(_STREETS, 1, "mIoU")]
# (benchmark, data set, split, protocol) -> rows, whose scores have the keys that they have in an entry.
PUBLISHED: dict[tuple[str, str, str, str | None], list[dict[str, Any]]] = {
    ("clean", "cityscapes", "val", None): _column(_STREETS, 0, "mIoU"),
    ("cityscapes", "cityscapes", "val", None): _column(_STREETS, 0, "mIoU"),
    ("cityscapes-c", "cityscapes", "val", "paper"): _CITYSCAPES_C,
    ("corruptions", "cityscapes", "val", "paper"): _CITYSCAPES_C,
    ("acdc", "acdc", "test", None): _column(_STREETS, 2, "mIoU"),
    ("clean", "imagenet", "val", None): _column(_IMAGENET, 0, "top1"),
    ("imagenet-c", "imagenet-c", "val", None): _column(_IMAGENET, 1, "mCE"),
    ("imagenet-p", "imagenet-p", "val", None): _column(_IMAGENET, 2, "mFR"),
    ("imagenet-a", "imagenet-a", "val", None): _column(_IMAGENET, 3, "top1"),
    ("imagenet-r", "imagenet-r", "val", None): _column(_IMAGENET, 4, "top1"),
}


def published_rows(entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The papers' scores for an entry. There are none unless it is a whole run on an official set, taken as theirs."""
    dataset, protocol = entry["dataset"], entry["description"]["protocol"]
    is_a_users = "." in protocol["benchmark"]  # their class is named with its module, and may take one of our names
    departs = entry["partial"] or protocol.get("tta") or protocol.get("channel_order") == "rgb"
    if is_a_users or departs or not dataset["official"]:
        return []
    return PUBLISHED.get((entry["benchmark"], dataset["name"], dataset["split"], entry["protocol"]), [])
