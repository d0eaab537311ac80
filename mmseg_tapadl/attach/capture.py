"""Seeing a block's attention from outside, after any norm or rotary embedding of q and k."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mmseg_tapadl import ops
from mmseg_tapadl.attach.tokens import Tokens
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import AttentionDiversificationLoss
from mmseg_tapadl.ops.precision import full_precision, widen

_SOFTMAXES = (F.softmax, torch.softmax, Tensor.softmax)


@dataclass
class Attention:
    """One block's maps [maps, heads, N, M]: as the block computed them, or as the q and k that give them."""

    tokens: Tokens
    maps: Tensor | None = None
    q: Tensor | None = None
    k: Tensor | None = None
    scale: float | None = None
    bias: Tensor | None = None
    adl: tuple[Tensor, Tensor] | None = (
        None  # the loss and the share of non-empty rows, where they came with the output
    )

    @property
    def shape(self) -> tuple[int, ...]:
        if self.maps is not None:
            return tuple(self.maps.shape)
        assert self.q is not None and self.k is not None
        return (*self.q.shape[:3], self.k.shape[2])

    def rows(self, rows: slice = slice(None)) -> Tensor:
        """These query rows of the post-softmax maps, before any dropout and in at least float32."""
        if self.maps is not None:
            return widen(self.maps[:, :, rows])
        assert self.q is not None and self.k is not None
        with full_precision(self.q):
            scale = self.q.shape[3] ** -0.5 if self.scale is None else self.scale
            scores = (widen(self.q[:, :, rows]) * scale) @ widen(self.k).mT
            if self.bias is not None:
                bias = self.bias.expand(self.shape)[:, :, rows]
                scores = scores.masked_fill(~bias, -torch.inf) if bias.dtype == torch.bool else scores + bias
            return scores.softmax(-1)


class Capture(TorchFunctionMode):
    """Open for one block. With `adl`, the fused op runs in place of `scaled_dot_product_attention`."""

    def __init__(self, tokens: Tokens, softmax: bool, adl: AttentionDiversificationLoss | None) -> None:
        super().__init__()
        self.tokens, self.softmax, self.adl = tokens, softmax, adl
        self.found: list[Attention] = []

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention:
            return self._attend(*args, **kwargs)
        out = func(*args, **kwargs)
        if self.softmax and func in _SOFTMAXES and self._has_a_row_per_token(out):
            dim = args[1] if len(args) > 1 else kwargs.get("dim")
            if dim in (-1, 3):
                self.found.append(Attention(self.tokens, maps=out))
        return out

    def attention(self, block: str) -> Attention:
        """The block's one attention between tokens, with its ADL if that was asked for."""
        if len(self.found) != 1:
            maps, rows = self.tokens.map_shape
            raise InputError(
                f"{block} must compute exactly one attention map of shape [{maps}, heads, {rows}, keys], through "
                f"scaled_dot_product_attention or a softmax over keys, but {len(self.found)} were seen. "
                "Attention over channels, unknown windows and other fused kernels cannot be read."
            )
        (attention,) = self.found
        if self.adl is not None and attention.adl is None:
            maps_ = attention.rows() if attention.maps is None else attention.maps
            mask = self.tokens.row_mask(maps_.device)
            attention.adl = ops.adl_from_map(maps_, self.adl.threshold, self.adl.variant, mask)
        return attention

    def _has_a_row_per_token(self, x: Tensor) -> bool:
        return x.ndim == 4 and (x.shape[0], x.shape[2]) == self.tokens.map_shape

    def _attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        **others: Any,
    ) -> Tensor:
        if self._has_a_row_per_token(query) and not is_causal and query.shape[1] == key.shape[1]:
            attention = Attention(self.tokens, q=query, k=key, scale=scale, bias=attn_mask)
            self.found.append(attention)
            if self.adl is not None and attn_mask is None and self.tokens.windows is None:
                out, loss, active = ops.attention_with_adl(
                    query, key, value, self.adl.threshold, self.adl.variant, scale=scale, backend=self.adl.backend
                )
                attention.adl = loss, active
                if dropout_p == 0:  # the fused op has no dropout
                    return out
        return F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale=scale, **others)
