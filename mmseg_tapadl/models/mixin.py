"""What turns a stock segmentor or classifier into one with TAP and ADL."""

from typing import Any

from mmengine.registry import MODELS
from torch import Tensor

from mmseg_tapadl.attach import attach, plugins, tuning
from mmseg_tapadl.attach.block import attached_blocks
from mmseg_tapadl.attach.install import add_tap
from mmseg_tapadl.attach.readers import Collected, adl_layers, reading
from mmseg_tapadl.checkpoints import strict_pretrained
from mmseg_tapadl.checkpoints.translate import translate_in_place
from mmseg_tapadl.compat.training import refuse_ignored_settings
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import AttentionDiversificationLoss, TokenAwarePooling
from mmseg_tapadl.layers.low_rank import merge_adapters

MODELS.register_module(module=AttentionDiversificationLoss)
MODELS.register_module(module=TokenAwarePooling)


class TapAdlMixin:
    """A mixin that gives a segmentor or a classifier TAP, ADL and parameter-efficient fine-tuning.

    Args:
        tap: attaches TAP to the backbone, with the settings of `attach`.
        adl: the config of an `AttentionDiversificationLoss` or another loss, and `blocks`. Adds `loss_adl`.
        adapter: `block`, `patch_conv` and `norm` of `attach`, for an unknown backbone.
        tune: the settings of `attach.tune`, and `head=False` to freeze all behind the backbone.
        compile_backbone: run the backbone through `torch.compile`. A dict holds that function's arguments.
    """

    def __init__(
        self: Any,
        *args: Any,
        tap: dict | None = None,
        adl: dict | None = None,
        adapter: dict | None = None,
        tune: dict | None = None,
        compile_backbone: bool | dict = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        for name, value in (("tap", tap), ("adl", adl), ("adapter", adapter), ("tune", tune)):
            if value is not None and not isinstance(value, dict):
                raise InputError(f"model.{name} must be a dict of settings, or None to leave it out, not {value!r}.")
        self.adapter = dict(adapter or {})
        if tap is not None or adl is not None:
            attach(self.backbone, None, **self.adapter)
        if tap is not None:  # timm's backbones load their weights as they are built
            start = "identity" if getattr(self.backbone, "is_init", False) else "auto"
            add_tap(self.backbone, {**tap, "type": _registered("tap", tap.get("type", TokenAwarePooling))}, start)
        self.adl, self._adl_layers = None, None
        if adl is not None:
            settings = dict(adl)
            self._adl_layers = adl_layers(self.backbone, settings.pop("blocks", (0, 1)))
            kind = _registered("adl", settings.pop("type", AttentionDiversificationLoss))
            self.adl = plugins.build("adl", kind, settings, AttentionDiversificationLoss)
            plugins.check_loss(self.adl)
        self.is_tuned = tune is not None
        if tune is not None:
            self._tune(**tune)
        if compile_backbone:
            self.backbone.compile(**(compile_backbone if isinstance(compile_backbone, dict) else {}))

    def _tune(self: Any, head: bool = True, **settings: Any) -> None:
        tuning.tune(self.backbone, block=self.adapter.get("block"), **settings)
        if not head:
            spared = [self.backbone] if self.adl is None else [self.backbone, self.adl]
            tuning.freeze(self, but={module for part in spared for module in part.modules()})

    def init_weights(self: Any) -> None:
        refuse_ignored_settings()
        with strict_pretrained(self):
            super().init_weights()  # type: ignore[misc]
        tuning.start_adapters(self)

    def loss(self: Any, inputs: Tensor, data_samples: list) -> dict[str, Tensor]:
        stock = super().loss  # type: ignore[misc]
        if not attached_blocks(self.backbone):
            return stock(inputs, data_samples)
        collected = Collected(self.adl, self._adl_layers)
        with reading(self.backbone, collected):
            losses = stock(inputs, data_samples)
        if self.adl is not None:
            losses["loss_adl"] = collected.loss
        return {**losses, **collected.statistics()}

    def _load_from_state_dict(self: Any, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        """Lets stock loaders, such as `init_model`, read the published layouts too."""
        if not self.is_tuned:
            merged = merge_adapters(state_dict)
            state_dict.clear()
            state_dict.update(merged)
        translate_in_place(state_dict, prefix, self)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)  # type: ignore[misc]


def _registered(setting: str, kind: Any) -> Any:
    if not isinstance(kind, str):
        return kind
    with MODELS.switch_scope_and_registry(None) as registry:
        if (found := registry.get(kind)) is not None:
            return found
    raise InputError(
        f"model.{setting}.type={kind!r} is not registered. Put @MODELS.register_module() above the class, and name its "
        'module in the config, as in custom_imports = dict(imports=["my_module"]).'
    )
