"""The models that `init` offers, and the size at which each sees the user's images."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from torch.nn.modules.batchnorm import _BatchNorm

from mmseg_tapadl.config import blocks, load_config, type_name
from mmseg_tapadl.errors import InputError, suggestion
from mmseg_tapadl.models.backbones import TimmEncoder
from mmseg_tapadl.models.padding import patch_size


class Code(str):
    """An expression that a config holds as it is, without quotes."""


CLASS_COUNT, CROP_SIZE = Code("len(classes)"), Code("crop_size")
_DATA_STEPS = ("Load", "Resize", "Crop", "Flip", "PhotoMetric", "Pack", "Pad", "RandomChoice")  # that we have too
_TIMM_SIZES: list[dict[str, Any]] = [{}, dict(dynamic_img_size=True, dynamic_img_pad=True), dict(strict_img_size=False)]


class Model(NamedTuple):
    """A config below `configs/_base_/own/`, what to change in it, and lengths in pixels."""

    about: str
    base: str
    crop: int  # the largest side of a training crop
    step: int  # of which a crop's side is a multiple
    longest: int  # an image is shrunk to this long side
    shortest: int  # or enlarged to this short side
    share: float = 1  # of the short side, which a crop's side does not exceed
    settings: Mapping[str, Any] = {}  # of the config, such as `model`
    steps: Sequence[dict] = ()  # that the training pipeline needs before it packs an item

    def fit(self, sizes: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], int]:
        """The (long, short) sides to resize images of these sizes to, and the side of a crop."""
        short, long = np.median(np.sort(sizes), axis=0).tolist()
        factor = max(min(1, self.longest / long), self.shortest / short)
        scale = round(long * factor), round(short * factor)
        return scale, min(self.crop, int(self.share * scale[1]) // self.step * self.step)


_APACHE = "Its weights are under Apache 2.0, which allows commercial use."
_FAN = "FAN-B with TAP and ADL, as in the paper. Its pretrained weights allow no commercial use."
MODELS = {
    "fast": Model(f"A real-time segmenter on a pretrained MobileNetV3. {_APACHE}", "fast", 512, 32, 1024, 96, 0.72),
    "teacher": Model(
        f"DINOv2-small on patches of 8 pixels, to label footage. {_APACHE}", "teacher", 384, 8, 1024, 96, 0.72
    ),
    "teacher-base": Model(
        f"DINOv2-base on patches of 8 pixels, to label footage. {_APACHE}", "teacher_base", 384, 8, 1024, 96, 0.72
    ),
    "dinov2": Model(f"DINOv2-small with LoRA. {_APACHE}", "dinov2", 518, 14, 1036, 224),
    "dinov2-base": Model(f"DINOv2-base with LoRA, four times as costly. {_APACHE}", "dinov2_base", 518, 14, 1036, 224),
    "nano": Model("A small FAN that trains from scratch on a CPU, and downloads nothing.", "nano", 128, 16, 256, 48),
    "fan": Model(_FAN, "fan", 512, 32, 1536, 256),
}


def choose_model(name: str) -> Model:
    """One of `MODELS`, "timm:NAME" or "mmseg::CONFIG"."""
    if name.startswith("timm:"):
        return _timm_model(name.removeprefix("timm:"))
    if name.startswith("mmseg::"):
        return _stock_model(name)
    if name not in MODELS:
        choices = f"{', '.join(MODELS)}, timm:NAME or mmseg::CONFIG"
        raise InputError(f"--model {name} is unknown. Choose {choices}.{suggestion(name, MODELS)}")
    return MODELS[name]


def _timm_model(name: str) -> Model:
    """The fast model's head and recipe on another encoder, which is tried without weights to find its widths."""
    if not timm.is_model(name):
        raise InputError(f"timm has no model {name}.{suggestion(name, timm.list_models())}")
    encoder, sizing, widths = _try_encoder(name)
    known = encoder.timm_model.pretrained_cfg
    if not any(known.get(key) for key in ("hf_hub_id", "url")):
        raise InputError(f"timm has no pretrained weights for {name}. `timm.list_pretrained()` lists those that do.")
    backbone = dict(model_name=name, out_indices=tuple(range(-min(len(widths), 4), 0)), **sizing)
    model = dict(
        data_preprocessor={key: [round(255 * value, 3) for value in known[key]] for key in ("mean", "std")},
        backbone=dict(_delete_=True, type="TimmEncoder", pretrained=True, **backbone),
        decode_head=dict(in_channels=widths[-4:]),
    )
    settings: dict[str, Any] = dict(model=model)
    if not any(isinstance(module, _BatchNorm) for module in encoder.modules()):  # such networks want a far lower rate
        settings["optim_wrapper"] = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.025))))
    about = f"The fast model's head on timm's {name}. See its model card for the terms of its weights."
    patch = patch_size(encoder)
    step = patch if patch > 1 else 32
    return MODELS["fast"]._replace(about=about, crop=math.ceil(512 / step) * step, step=step, settings=settings)


def _try_encoder(name: str) -> tuple[TimmEncoder, dict[str, Any], list[int]]:
    """The encoder, the arguments with which it takes images of any size, and the widths of its maps."""
    reasons = []
    for sizing in _TIMM_SIZES:
        try:
            with torch.no_grad():
                encoder = TimmEncoder(name, pretrained=False, **sizing).eval()
                return encoder, sizing, [each.shape[1] for each in encoder(torch.zeros(1, 3, 96, 160))]
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            reasons.append(str(error).partition("\n")[0])
    raise InputError(f"timm's {name} gives no feature maps for images of any size ({reasons[0]}). Choose another.")


def _stock_model(name: str) -> Model:
    """The network, losses and optimiser of one of MMSegmentation's configs, on our data and schedule."""
    cfg = load_config(name)
    model = cfg.model.to_dict()
    if not type_name(model).endswith("EncoderDecoder") or "text_encoder" in model:
        raise InputError(f"{name} is not a plain semantic segmentor, but a {type_name(model)}. Choose another config.")
    heads = model["decode_head"]
    count = (heads[-1] if isinstance(heads, list) else heads)["num_classes"]
    for _, block in blocks(model):
        if "num_classes" in block and type_name(block) != "STDCHead":  # that one finds edges
            block["num_classes"] = CLASS_COUNT
            if block.get("out_channels") == count:
                del block["out_channels"]
        weights = block.get("class_weight")  # those of the config's own data set
        if isinstance(weights, list) and len(weights) == count + 1:  # MaskFormer's last stands for no object
            block["class_weight"] = Code(f"[1.0] * {CLASS_COUNT} + [{weights[-1]}]")
        elif weights is not None:
            block["class_weight"] = None
        if "min_kept" in block:  # hard pixel mining keeps at least an eighth of a crop, as in PIDNet
            block["min_kept"] = Code(f"{CROP_SIZE}[0] * {CROP_SIZE}[1] // 8")
    if type_name(model) == "EncoderDecoder":
        augments = load_config("_base_/own/fast").model.data_preprocessor.to_dict()["batch_augments"]
        model["type"], model["data_preprocessor"]["batch_augments"] = "TapAdlEncoderDecoder", augments
    pipeline = cfg.train_dataloader.dataset.to_dict()
    pipeline = pipeline.get("dataset", pipeline)["pipeline"]
    steps = [step for step in pipeline if not any(word in type_name(step) for word in _DATA_STEPS)]
    settings = dict(model=model, optim_wrapper=dict(cfg.optim_wrapper.to_dict(), _delete_=True))
    about = f"The network, losses and optimiser of {name}. Its pretrained weights keep their own terms."
    return Model(about, "stock", 512, 32, 1024, 64, settings=settings, steps=steps)
