"""TAP's pooling and ADL as functions. Each has a plain, a streamed and a Triton form."""

from mmseg_tapadl.ops.loss import adl, adl_from_map, attention_with_adl
from mmseg_tapadl.ops.tap import tap_pool

__all__ = ["adl", "adl_from_map", "attention_with_adl", "tap_pool"]
