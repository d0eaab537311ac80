"""What the blocks of one backbone share: the patch grid, and whoever is reading them."""

import threading
from typing import Any

import torch
from torch import Tensor, nn

from mmseg_tapadl.attach.capture import Attention
from mmseg_tapadl.attach.tokens import Pair
from mmseg_tapadl.errors import InputError

_counting_prefix = threading.Lock()


class Reader:
    """An observer of the blocks, called from outside their activation checkpoints. `layer` counts all blocks from 0."""

    wants_attention = False

    def loss_of(self, layer: int) -> nn.Module | None:
        return None

    def on_tap(self, layer: int, weights: Tensor) -> None:
        pass

    def on_adl(self, layer: int, loss: Tensor, active: Tensor | None) -> None:
        pass

    def on_attention(self, layer: int, attention: Attention) -> None:
        pass


class _ForwardState(threading.local):
    """The state of a forward pass, of which each thread has its own. A copy or a pickle starts empty."""

    def __init__(self) -> None:
        self.readers: tuple[Reader, ...] = ()
        self.grid: Pair | None = None
        self.pooled: tuple[Tensor, Tensor] | None = None  # the running block's x and TAP(x), until its norm takes that

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), ()


class Host:
    """The state that the attached blocks of one backbone share.

    Hooks are methods of this object and never closures, so that a deep copy of the model gets its own.
    """

    def __init__(self, model: nn.Module) -> None:
        self.thread = _ForwardState()
        self._latest_grid: Pair | None = None
        self.prefix: int | None = None
        self.switches = [module for module in model.modules() if hasattr(module, "grad_checkpointing")]

    @property
    def grid(self) -> Pair | None:
        """This thread's patch grid. Autograd's threads, which may recompute a block, have none and get the latest."""
        return self.thread.grid or self._latest_grid

    def swap_in_pooled(self, norm: nn.Module, inputs: tuple) -> tuple[Tensor] | None:
        """A pre-hook that hands a block's first norm TAP(x) in place of x. The skip connection keeps x."""
        waiting = self.thread.pooled
        if waiting is None or inputs[0] is not waiting[0]:
            return None
        self.thread.pooled = None
        return (waiting[1],)

    def take_over_checkpointing(self) -> bool:
        """Turn timm's checkpointing off, and say whether it was on."""
        was_on = any(module.grad_checkpointing for module in self.switches)
        for module in self.switches:
            module.grad_checkpointing = False  # type: ignore[assignment]
        return was_on

    def check_checkpointing(self) -> None:
        if any(module.grad_checkpointing for module in self.switches):
            raise InputError("Call set_grad_checkpointing() before attach(). Afterwards it would lose ADL's gradient.")

    def follow_patches(self, model: nn.Module, patch_conv: str | None, first_block: nn.Module) -> None:
        """Record the grid size at the patch convolution of a plain ViT, whose blocks are not told it."""
        for name, module in model.named_modules():
            if type(module).__name__.startswith("PatchDropout") and getattr(module, "prob", 1) > 0:
                raise InputError(
                    f"TAP and ADL need the whole grid of patches, but {name} drops some. Set its rate to 0."
                )
        self.conv = _find_patch_conv(model, patch_conv)
        self.conv.register_forward_hook(self._record_grid)
        counts = [getattr(m, name, None) for m in model.modules() for name in ("num_prefix_tokens", "num_extra_tokens")]
        self.prefix = next((count for count in counts if isinstance(count, int)), None)
        if self.prefix is None and hasattr(model, "with_cls_token"):
            self.prefix = int(bool(model.with_cls_token))
        if self.prefix is None:
            self.first_block = first_block
            model.register_forward_pre_hook(self._count_prefix, with_kwargs=True)

    def _record_grid(self, conv: nn.Module, inputs: tuple, output: Tensor) -> None:
        self.thread.grid = self._latest_grid = output.shape[2], output.shape[3]

    def _count_prefix(self, model: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        if self.prefix is None:
            with _counting_prefix:  # other threads must not meet the marks
                if self.prefix is None:
                    self._mark_patches(model, args, kwargs)

    def _mark_patches(self, model: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        """Set `prefix`, by marking the patches with NaN and seeing where they arrive in the first block's input."""

        def stop(block: nn.Module, inputs: tuple) -> None:
            raise _Arrived(inputs[0].isnan().any(-1)[0])

        modes = {module: module.training for module in model.modules()}
        try:
            with (
                self.conv.register_forward_hook(lambda conv, inputs, output: output * torch.nan),
                self.first_block.register_forward_pre_hook(stop),
                torch.no_grad(),
            ):
                model.eval()
                model.forward(*args, **kwargs)
        except _Arrived as arrived:
            is_patch = arrived.args[0]
            prefix = int((~is_patch).sum())
            if (
                self.grid is None
                or is_patch.shape != (prefix + self.grid[0] * self.grid[1],)
                or is_patch[:prefix].any()
            ):
                raise InputError(
                    f"TAP and ADL need the blocks of {type(model).__name__} to take [batch, token, channel] with all "
                    "patches at the end. Tokens after or between the patches (suffix tokens) are not supported."
                ) from None
            self.prefix = prefix
        finally:
            for module, training in modes.items():
                module.training = training


class _Arrived(Exception):
    pass


def _find_patch_conv(model: nn.Module, name: str | None) -> nn.Conv2d:
    convs = {path: module for path, module in model.named_modules() if isinstance(module, nn.Conv2d)}
    part = f".{name or 'patch_embed'}."
    matches = [module for path, module in convs.items() if part in f".{path}."]
    if not matches:
        raise InputError(
            f"{type(model).__name__} has no convolution under {part.strip('.')!r}. Name the one that makes patches, "
            f"as in adapter=dict(patch_conv='stem.conv'). It has {', '.join(list(convs)[:8]) or 'none'}."
        )
    return matches[-1]
