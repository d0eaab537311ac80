"""Whether a model knows when it is wrong: the metrics of the BRAVO challenge, from counts that add up over images."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmseg_tapadl.benchmarks.iou import percent
from mmseg_tapadl.benchmarks.result import Breakdown, columns_of

BINS = 15
FINE_BINS = 2**16
RANKING = ("AUROC", "FPR95", "AUPR_success", "AUPR_error")
METRICS = ("ECE", *RANKING)


def confidence_bins(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(3, BINS) sums: per bin of (0, 1], the predictions, their confidence and the right ones."""
    bins = (np.ceil(confidence.astype(np.float64) * BINS).astype(int) - 1).clip(0, BINS - 1)
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, confidence, right)]).astype(np.float64)


def confidence_histogram(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(2, FINE_BINS): how many wrong and how many right predictions fall into each bin of confidence."""
    bins = (confidence * FINE_BINS).astype(np.int64).clip(0, FINE_BINS - 1)
    return np.bincount(bins + FINE_BINS * right, minlength=2 * FINE_BINS).reshape(2, FINE_BINS)


def calibration_error(bins: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in percent. NaN if the bins are empty."""
    count, confidence, right = bins
    return float(percent(np.abs(confidence - right).sum(), count.sum()))


def reliability(bins: np.ndarray) -> dict[str, Any]:
    """For a diagram: each bin's share of the predictions, mean confidence and accuracy, in percent."""
    count, confidence, right = bins
    parts = dict(share=(count, count.sum()), confidence=(confidence, count), accuracy=(right, count))
    return {name: percent(*pair).tolist() for name, pair in parts.items()}


def ranking(histogram: np.ndarray) -> dict[str, float]:
    """How well confidence tells right from wrong predictions, in percent. NaN unless there are some of each."""
    wrong, right = histogram[:, histogram.any(0)][:, ::-1].astype(np.float64)  # the most confident first
    if not (wrong.any() and right.any()):
        return dict.fromkeys(RANKING, np.nan)
    accepted_wrong, accepted_right = wrong.cumsum(), right.cumsum()
    values = (
        (wrong * (accepted_right - right / 2)).sum() / (accepted_wrong[-1] * accepted_right[-1]),
        accepted_wrong[np.searchsorted(20 * accepted_right, 19 * accepted_right[-1])] / accepted_wrong[-1],
        _average_precision(right, wrong),
        _average_precision(wrong[::-1], right[::-1]),
    )
    return {name: 100 * float(value) for name, value in zip(RANKING, values, strict=True)}


def calibration_by(axis: str, rows: Mapping[str, Mapping]) -> list[Breakdown]:
    """The calibration error along an axis, if the model gives probabilities."""
    caption = "The expected calibration error, which is the mean gap between confidence and accuracy."
    columns = columns_of(rows, ("ECE", "AUROC"))
    return [Breakdown(axis, columns, caption, lower_is_better=True)] if columns else []


def _average_precision(sought: np.ndarray, others: np.ndarray) -> float:
    found = sought.cumsum()
    return (sought * found / (found + others.cumsum())).sum() / found[-1]
