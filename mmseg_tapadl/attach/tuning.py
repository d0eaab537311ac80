"""Parameter-efficient fine-tuning: freezing a pretrained backbone, and adding LoRA or SoMA adapters to it."""

from collections.abc import Container
from typing import Any, TypeVar

from torch import Tensor, nn

from mmseg_tapadl.attach.adapters import NoBlocksError, find_blocks
from mmseg_tapadl.attach.block import attached_blocks
from mmseg_tapadl.attach.swap import mix_in
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.layers.low_rank import LowRank, LowRankAttention, LowRankLinear

Model = TypeVar("Model", bound=nn.Module)
METHODS = ("frozen", "lora", "soma")


def tune(
    backbone: Model,
    method: str = "lora",
    rank: int = 16,
    frozen_blocks: int = 0,
    tap: bool = True,
    block: str | type | None = None,
) -> Model:
    """Freeze a backbone, and give the linear maps of its blocks adapters. `start_adapters` must follow its weights.

    Args:
        method: "frozen" adds none. "soma" adapts a fused q, k and v one by one, and trains the biases too.
        frozen_blocks: this many first blocks get none. Unless TAP trains there, the backward pass stops before them.
        tap: whether TAP trains, wherever it is attached.
        block: as in `attach`.
    """
    check_choice("tune.method", method, METHODS)
    for name, value, least in (("rank", rank, 1), ("frozen_blocks", frozen_blocks, 0)):
        if type(value) is not int or value < least:
            raise InputError(f"tune.{name} must be a whole number of at least {least}, not {value!r}.")
    taps = [each.tap for each in attached_blocks(backbone) if each.tap is not None]
    in_tap = {module for pooling in taps for module in pooling.modules()}
    freeze(backbone, but=in_tap if tap else set())
    if method == "frozen":
        return backbone
    try:
        blocks = [found for found, _ in find_blocks(backbone, block, None)]
    except NoBlocksError as error:
        raise InputError(
            f"`model.tune` with method={method!r} adds adapters to transformer blocks. For a CNN, remove `model.tune` "
            f"to fine-tune all weights, or set its method to 'frozen'. {error}"
        ) from None
    if frozen_blocks >= len(blocks):
        raise InputError(f"tune.frozen_blocks={frozen_blocks} leaves none of the {len(blocks)} blocks. Lower it.")
    for each in blocks[frozen_blocks:]:
        for name, layer in each.named_modules():
            if layer not in in_tap:
                _adapt(layer, name.rpartition(".")[2], method, rank)
    return backbone


def start_adapters(model: nn.Module) -> None:
    """Initialise the adapters that have no weights yet, so that they leave the output as it is."""
    for layer in model.modules():
        if isinstance(layer, LowRank) and not layer.started:
            layer.start()


def freeze(model: nn.Module, but: Container[nn.Module] = ()) -> None:
    """Freeze the parameters and the normalisation statistics of all modules but those in `but`."""
    for module in model.modules():
        if module not in but:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
    freeze_statistics(model, but)


def freeze_statistics(model: nn.Module, but: Container[nn.Module] = ()) -> None:
    """Keep the running statistics of all norms but those in `but`, also in training."""
    for module in model.modules():
        norms = [name for name, child in module.named_children() if child not in but and hasattr(child, "running_mean")]
        if norms:
            mix_in(module, _ParentOfFrozenNorms)
            vars(module)["_frozen_norms"] = (*module._frozen_norms, *norms)  # type: ignore[misc]
            for name in norms:
                module.get_submodule(name).eval()


class _ParentOfFrozenNorms:
    """A mixin that keeps some children in evaluation mode.

    It is on their parent, because a conversion to or from SyncBatchNorm replaces the norms themselves.
    """

    _frozen_norms: tuple[str, ...] = ()

    def train(self: Any, mode: bool = True) -> Any:
        super().train(mode)  # type: ignore[misc]
        for name in self._frozen_norms:
            self.get_submodule(name).eval()
        return self


def _adapt(layer: Any, name: str, method: str, rank: int) -> None:
    mixin: type
    bias: Tensor | None
    if isinstance(layer, nn.Linear):
        mixin, parts, bias = LowRankLinear, {"qkv": 3, "kv": 2}.get(name, 1), layer.bias
    elif isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) and layer.groups == 1:
        mixin, parts, bias = LowRank, 1, layer.bias
    elif isinstance(layer, nn.MultiheadAttention) and layer.in_proj_weight is not None:
        mixin, parts, bias = LowRankAttention, 3, layer.in_proj_bias
    else:
        return
    mix_in(layer, mixin)
    layer.add_adapter(method, rank, parts if method == "soma" else 1)
    if method == "soma" and bias is not None:
        bias.requires_grad_(True)
