"""The ops in Triton, with the functions of `ops.streamed`. Only `ops.backends` imports this, once it is needed."""

from mmseg_tapadl.ops.kernels.attention import attention_backward, attention_forward
from mmseg_tapadl.ops.kernels.tap import tap_backward, tap_forward

__all__ = ["attention_backward", "attention_forward", "tap_backward", "tap_forward"]
