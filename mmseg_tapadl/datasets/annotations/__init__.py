"""A user's images and labels, read where a labelling tool's export was unpacked."""

from mmseg_tapadl.datasets.annotations.dataset import FORMATS, Exported

__all__ = ["FORMATS", "Exported"]
