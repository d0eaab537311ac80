"""Benchmarks and their results."""

from mmseg_tapadl.evaluation.metric import ExactIoUMetric

__all__ = ["ExactIoUMetric"]
