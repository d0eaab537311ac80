"""A stock segmentor that is small enough to learn the scenes of `layouts` within a second."""

import copy
import functools
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from torch import nn

from mmseg_tapadl.config import CONFIGS
from tests import layouts

PIPELINE = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="PackSegInputs")]


def config(num_classes: int = 19) -> Config:
    """It reads Cityscapes, or with five classes the folders of `layouts.plain`, at the photos' own size."""
    dataset = dict(type="CityscapesFolders", data_root="data/cityscapes", split="val", pipeline=PIPELINE)
    if num_classes != 19:
        dataset.update(type="PlainFolders", metainfo=dict(classes=layouts.CLASSES))
    model = dict(
        type="EncoderDecoder",
        data_preprocessor=dict(type="SegDataPreProcessor", mean=[128] * 3, std=[64] * 3, bgr_to_rgb=True),
        backbone=dict(
            type="ResNet",
            depth=18,
            stem_channels=8,
            base_channels=8,
            num_stages=1,
            strides=[1],
            dilations=[1],
            out_indices=[0],
        ),
        decode_head=dict(type="FCNHead", in_channels=8, channels=8, in_index=0, num_convs=1, num_classes=num_classes),
        test_cfg=dict(mode="whole"),
    )
    tta = copy.deepcopy(_shipped_data_config().tta_pipeline)
    loader = dict(num_workers=0, dataset=dataset)
    return Config(dict(default_scope="mmseg", model=model, test_dataloader=loader, tta_pipeline=tta))


def build(model: dict) -> nn.Module:
    with DefaultScope.overwrite_default_scope("mmseg"):
        return MODELS.build(model).eval()


def trained(num_classes: int = 19, steps: int = 40) -> nn.Module:
    model = build(config(num_classes).model)
    model.load_state_dict(_weights(num_classes, steps))
    return model


def files(folder: Path, num_classes: int = 19, steps: int = 40) -> list[str]:
    """The paths of a config and a checkpoint, as a command takes them."""
    folder.mkdir(parents=True, exist_ok=True)
    config(num_classes).dump(folder / "tiny.py")
    torch.save(dict(state_dict=_weights(num_classes, steps)), folder / "tiny.pth")
    return [str(folder / "tiny.py"), str(folder / "tiny.pth")]


@functools.cache
def _shipped_data_config() -> Config:
    return Config.fromfile(CONFIGS / "_base_/datasets/cityscapes.py")


@functools.cache
def _weights(num_classes: int, steps: int) -> dict:
    photos, classes = map(np.stack, zip(*(layouts.scene(str(number)) for number in range(4)), strict=True))
    inputs = (torch.from_numpy(photos).permute(0, 3, 1, 2) - 128.0) / 64
    labels = torch.from_numpy((layouts.TRAIN_IDS if num_classes == 19 else layouts.OWN_IDS)[classes]).long()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        model = build(config(num_classes).model).train()
        optimiser = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(steps):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels[:, 2::4, 2::4], ignore_index=255).backward()
            optimiser.step()
    return model.state_dict()


class BlueChannel(nn.Module):
    """Costs nothing, and returns masks alone: a pixel's class is its blue value, up to 18."""

    def test_step(self, batch: dict) -> list:
        for photo, sample in zip(batch["inputs"], batch["data_samples"], strict=True):
            sample.pred_sem_seg = PixelData(data=photo[:1].clamp(max=18))
        return batch["data_samples"]
