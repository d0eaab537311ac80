"""Seeing a block's attention from outside, after any norm or rotary embedding of q and k."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mmseg_tapadl.attach.plugins import checked_output, loss_entry
from mmseg_tapadl.attach.tokens import Tokens
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ops.precision import full_precision, widen

_SOFTMAXES = (F.softmax, torch.softmax, Tensor.softmax)
_PRODUCTS = (torch.matmul, Tensor.matmul, Tensor.__matmul__)
_SCALINGS = (torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__, Tensor.div, Tensor.__truediv__)


@dataclass
class Attention:
    """One block's maps [maps, heads, N, M]: as the block computed them, or as the q and k that give them."""

    tokens: Tokens
    maps: Tensor | None = None
    q: Tensor | None = None
    k: Tensor | None = None
    scale: float | None = None
    bias: Tensor | None = None
    adl: tuple[Tensor, Tensor | None] | None = None  # the loss, and for the stock one the share of non-empty rows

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
    """A torch function mode that records one block's attention.

    With the stock `adl`, its fused op runs in place of `scaled_dot_product_attention`.
    """

    def __init__(self, tokens: Tokens, softmax: bool, adl: Any) -> None:
        super().__init__()
        self.tokens, self.softmax, self.adl = tokens, softmax, adl
        self.entry = None if adl is None else loss_entry(adl)
        self.found: list[Attention] = []
        self._scaled: tuple[Any, Any] = (None, None)  # the last product with a number, and what was multiplied
        self._factors: tuple[Any, Any] = (None, None)  # q and k of the last product of matrices

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention:
            return self._attend(*args, **kwargs)
        out = func(*args, **kwargs)
        if self.softmax and self.entry == "forward":
            self._follow_q_and_k(func, args, out)
        if self.softmax and func in _SOFTMAXES and self._has_a_row_per_token(out):
            dim = args[1] if len(args) > 1 else kwargs.get("dim")
            if dim in (-1, 3):
                self.found.append(Attention(self.tokens, out, *self._factors))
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
            with full_precision(attention.q if attention.maps is None else attention.maps):  # type: ignore[arg-type]
                attention.adl = self._loss(attention, block)
        return attention

    def _loss(self, attention: Attention, block: str) -> tuple[Tensor, Tensor | None]:
        if self.entry == "forward":
            if attention.q is None or attention.k is None:
                name = type(self.adl).__name__
                raise InputError(f"The q and k of {block} cannot be seen. Give {name} a from_map(self, maps, rows).")
            q = widen(attention.q)
            q = q if attention.scale is None else q * (attention.scale * q.shape[3] ** 0.5)
            return checked_output("adl", self.adl, self.adl(q, widen(attention.k)), ()), None
        maps = attention.rows() if attention.maps is None else attention.maps
        rows = self.tokens.row_mask(maps.device)
        if self.entry == "attend":
            return self.adl.measure(maps, rows)
        rows = maps.new_ones(self.tokens.map_shape, dtype=torch.bool) if rows is None else rows
        return checked_output("adl", self.adl, self.adl.from_map(widen(maps), rows), ()), None

    def _follow_q_and_k(self, func: Callable, args: tuple, out: Any) -> None:
        """Remember q and k in a block that multiplies them itself. q is taken from before its scaling."""
        if func in _SCALINGS and any(isinstance(each, int | float) for each in args):
            self._scaled = out, next(each for each in args if isinstance(each, Tensor))
        elif func in _PRODUCTS and self._has_a_row_per_token(out):
            self._factors = self._scaled[1] if args[0] is self._scaled[0] else args[0], args[1].mT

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
            if self.entry == "attend" and attn_mask is None and self.tokens.windows is None:
                out, loss, active = self.adl.attend(query, key, value, scale)
                attention.adl = loss, active
                if dropout_p == 0:  # the fused op has no dropout
                    return out
        return F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale=scale, **others)
