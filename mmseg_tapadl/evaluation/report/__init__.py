"""Results as an HTML page and as tables."""

from mmseg_tapadl.evaluation.report.page import write_report

__all__ = ["write_report"]
