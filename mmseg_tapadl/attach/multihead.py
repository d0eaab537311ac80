"""`nn.MultiheadAttention` hides its q and k from a capture, and stores its whole map. This form does neither."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor


class OpenAttention:
    """A mixin over `nn.MultiheadAttention`, with the same parameters. It returns no weights."""

    def forward(self: Any, query: Tensor, key: Tensor, value: Tensor, *args: Any, **options: Any) -> tuple[Tensor, Any]:
        masked = args or any(options.get(name) is not None for name in ("attn_mask", "key_padding_mask"))
        if masked or query.ndim != 3 or self.in_proj_weight is None or self.bias_k is not None or self.add_zero_attn:
            return super().forward(query, key, value, *args, **options)  # type: ignore[misc]
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        q, k, v = (
            F.linear(x if self.batch_first else x.transpose(0, 1), weight, bias)
            .unflatten(2, (self.num_heads, -1))
            .transpose(1, 2)
            for x, weight, bias in zip((query, key, value), self.in_proj_weight.chunk(3), biases, strict=True)
        )
        out = F.scaled_dot_product_attention(q, k, v, dropout_p=self.dropout if self.training else 0.0)
        out = self.out_proj(out.transpose(1, 2).flatten(2))
        return out if self.batch_first else out.transpose(0, 1), None
