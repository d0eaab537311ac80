"""TAP as one stencil per token. x is contiguous [B, H, W, C], and the weights are [B, H, W, K]."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# The backward pass sums over channels, so one program takes them all, and fewer tokens.
FORWARD_TILE = dict(TOKENS=16, CHANNELS=64)
BACKWARD_TILE = dict(TOKENS=8, CHANNELS=128)


def tap_forward(x: Tensor, weights: Tensor) -> Tensor:
    out = torch.empty_like(x)
    batch, height, width, channels = x.shape
    tokens = batch * height * width
    grid = triton.cdiv(tokens, FORWARD_TILE["TOKENS"]), triton.cdiv(channels, FORWARD_TILE["CHANNELS"])
    with torch.cuda.device_of(x):
        _forward[grid](x, weights, out, tokens, height, width, channels, weights.shape[3], **FORWARD_TILE)
    return out


def tap_backward(grad: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    dx, dweights = torch.empty_like(x), torch.empty_like(weights)
    batch, height, width, channels = x.shape
    tokens, branches = batch * height * width, weights.shape[3]
    sizes = tokens, height, width, channels, branches, triton.next_power_of_2(branches)
    with torch.cuda.device_of(x):
        _backward[(triton.cdiv(tokens, BACKWARD_TILE["TOKENS"]),)](
            grad, x, weights, dx, dweights, *sizes, **BACKWARD_TILE
        )
    return dx, dweights


@triton.jit
def _neighbour(
    token: tl.tensor, tokens: tl.tensor, height: tl.tensor, width: tl.tensor, down: tl.tensor, right: tl.tensor
) -> tuple:
    """The token `down` rows and `right` columns away, and whether it lies inside the same image."""
    row, column = token // width % height + down, token % width + right
    inside = (token < tokens) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return (token + down * width + right).to(tl.int64), inside


@triton.jit
def _load(x: tl.tensor, token: tl.tensor, inside: tl.tensor, channel: tl.tensor, C: tl.constexpr) -> tl.tensor:
    mask = inside[:, None] & (channel < C)[None, :]
    return tl.load(x + token[:, None] * C + channel[None, :], mask, other=0.0).to(tl.float32)


@triton.jit
def _store(
    x: tl.tensor, value: tl.tensor, token: tl.tensor, inside: tl.tensor, channel: tl.tensor, C: tl.constexpr
) -> None:
    mask = inside[:, None] & (channel < C)[None, :]
    tl.store(x + token[:, None] * C + channel[None, :], value.to(x.dtype.element_ty), mask)


@triton.jit
def _weight(weights: tl.tensor, token: tl.tensor, inside: tl.tensor, branch: tl.tensor, K: tl.constexpr) -> tl.tensor:
    return tl.load(weights + token * K + branch, inside, other=0.0).to(tl.float32)[:, None]


@triton.jit
def _forward(
    x: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    tokens: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    C: tl.constexpr,
    K: tl.constexpr,
    TOKENS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    token = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    here, valid = token.to(tl.int64), token < tokens
    mixed = _weight(weights, here, valid, 0, K) * _load(x, here, valid, channel, C)
    for d in range(1, K):
        pooled = tl.zeros((TOKENS, CHANNELS), tl.float32)
        for tap in tl.static_range(9):
            there, inside = _neighbour(token, tokens, height, width, (tap // 3 - 1) * d, (tap % 3 - 1) * d)
            pooled += _load(x, there, inside, channel, C)
        mixed += _weight(weights, here, valid, d, K) / 9 * pooled
    _store(out, mixed, here, valid, channel, C)


@triton.jit
def _backward(
    grad: tl.tensor,
    x: tl.tensor,
    weights: tl.tensor,
    dx: tl.tensor,
    dweights: tl.tensor,
    tokens: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    C: tl.constexpr,
    K: tl.constexpr,
    BRANCHES: tl.constexpr,
    TOKENS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """dx = Σ_d P_d(w_d·g) and dw_d = Σ_c g·P_d(x). Both are gathers, so no two programs write to one place."""
    token = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS)
    here, valid = token.to(tl.int64), token < tokens
    branch = tl.arange(0, BRANCHES)
    dw = tl.zeros((TOKENS, BRANCHES), tl.float32)
    for start in range(0, C, CHANNELS):
        channel = start + tl.arange(0, CHANNELS)
        g = _load(grad, here, valid, channel, C)
        total = _weight(weights, here, valid, 0, K) * g
        dw += tl.where(branch[None, :] == 0, tl.sum(g * _load(x, here, valid, channel, C), 1)[:, None], 0.0)
        for d in range(1, K):
            pooled = tl.zeros((TOKENS, CHANNELS), tl.float32)
            for tap in tl.static_range(9):
                there, inside = _neighbour(token, tokens, height, width, (tap // 3 - 1) * d, (tap % 3 - 1) * d)
                pooled += _load(x, there, inside, channel, C)
                total += _weight(weights, there, inside, d, K) / 9 * _load(grad, there, inside, channel, C)
            dw += tl.where(branch[None, :] == d, tl.sum(g * pooled, 1)[:, None] / 9, 0.0)
        _store(dx, total, here, valid, channel, C)
    _store(dweights, dw, here, valid, branch, K)
