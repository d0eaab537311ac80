import json
import sys

import onnxruntime
import pytest
import torch
from mmseg.structures import SegDataSample
from torch import nn

from mmseg_tapadl import load_model
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.building import build_model
from mmseg_tapadl.workflows.export import Deployed, export
from tests import segmentors

WHOLE = {"model.test_cfg.mode": "whole", "model.decode_head.channels": 8}
TWO_BLOCKS = dict(_delete_=True, channels=16, depth=2, heads=2, stem_widths=(8, 8), stem_depths=(1, 1))
SMALL = {
    "fan_nano_tapadl_cityscapes": {"model.backbone.arch": TWO_BLOCKS, "model.decode_head.in_channels": [8, 8, 16, 16]},
    "segformer_b0_tapadl_cityscapes": {"model.backbone.num_layers": [1] * 4, **WHOLE},
    "dinov2_tapadl_cityscapes": {
        "model.backbone": dict(depth=1, out_indices=(0,), embed_dim=24, img_size=140),
        "model.decode_head.in_channels": [24],
        **WHOLE,
    },
    "swin_tapadl_cityscapes": {
        "model.backbone": dict(embed_dims=6, depths=(2, 1), num_heads=(1, 2), out_indices=(0, 1)),
        "model.decode_head": dict(in_channels=[6, 12], in_index=[0, 1], channels=8),
        "model.auxiliary_head": None,
    },
    "fan_tapadl_imagenet": {"model.backbone.arch": TWO_BLOCKS, "model.head.in_channels": 16},
}


def saved(name, folder, **extra):
    """A small form of a shipped config, and a checkpoint in which every part matters."""
    cfg = load_config(name, SMALL[name])
    torch.manual_seed(0)
    weights = build_model(cfg).state_dict()
    for value in weights.values():
        if value.is_floating_point():
            value += 0.2 * torch.randn_like(value).clamp(-2, 2)
    torch.save(dict(state_dict={**weights, **extra}, meta=dict(dataset_meta=dict(classes=["é"]))), folder / "a.pth")
    return cfg, folder / "a.pth"


@torch.no_grad()
def predicted(model, images):
    """The logits by the stock way, through the model's own preprocessor."""
    if hasattr(model, "head"):
        return model(model.data_preprocessor(dict(inputs=images))["inputs"])
    samples = [SegDataSample(metainfo=dict(ori_shape=images.shape[2:], img_shape=images.shape[2:])) for _ in images]
    return torch.stack([each.seg_logits.data for each in model.test_step(dict(inputs=images, data_samples=samples))])


@pytest.mark.parametrize("name", SMALL)
def test_onnx_runtime_gives_the_models_logits_at_two_sizes_or_the_named_one(name, tmp_path):
    cfg, checkpoint = saved(name, tmp_path)
    size = (72, 100) if name.startswith(("swin", "dinov2")) else None
    export(cfg, checkpoint, tmp_path / "a.onnx", size)
    session, model = onnxruntime.InferenceSession(tmp_path / "a.onnx"), load_model(cfg, checkpoint)
    for shape in [(1, 3, *size)] if size else [(1, 3, 64, 96), (2, 3, 141, 75)]:
        images = torch.randint(0, 256, shape).float()
        expected = predicted(model, images)
        found = torch.from_numpy(session.run(["logits"], {"image": images.numpy()})[0])
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * expected.abs().max().item())
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["é"]


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("fan_nano_tapadl_cityscapes", {"backbone.pos_embed.form": torch.tensor(1)}),
        ("segformer_b0_tapadl_cityscapes", {"backbone.norm_eps": torch.tensor([0.1, 0.2], dtype=torch.float64)}),
    ],
)
def test_safetensors_are_read_back_with_the_settings_that_follow_the_weights(name, extra, tmp_path):
    cfg, checkpoint = saved(name, tmp_path, **extra)
    export(cfg, checkpoint, tmp_path / "a.safetensors")
    before, after = load_model(cfg, checkpoint), load_model(cfg, tmp_path / "a.safetensors")
    torch.testing.assert_close(after.state_dict(), torch.load(checkpoint)["state_dict"], rtol=0, atol=0)
    images = torch.randint(0, 256, (1, 3, 64, 64)).float()
    assert torch.equal(predicted(after, images), predicted(before, images))


def test_graph_that_holds_at_one_size_only_is_refused_unless_that_size_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Deployed, "forward", lambda self, image: nn.functional.relu(image) / int(image.shape[2]))
    command = ["export", *segmentors.files(tmp_path, steps=0), str(out := tmp_path / "a.onnx")]
    out.write_bytes(b"earlier")
    with pytest.raises(SystemExit, match=r"nothing was written.*--size"):
        main(command)
    assert out.read_bytes() == b"earlier"
    main([*command, "--size", "40", "56"])
    assert f"Wrote {out}" in capsys.readouterr().out
    assert onnxruntime.InferenceSession(out).get_inputs()[0].shape == [1, 3, 40, 56]


@pytest.mark.parametrize(
    ("out", "size", "message"),
    [
        ("a.pt", None, "ends in .onnx or .safetensors"),
        ("source.safetensors", None, "the checkpoint itself"),
        ("a.safetensors", (8, 8), "ONNX only"),
        ("a.onnx", (8, 10**6), "up to 4096"),
    ],
)
def test_mistake_is_named(out, size, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export("fan_nano_tapadl_cityscapes", tmp_path / "source.safetensors", tmp_path / out, size)


def test_missing_onnx_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="pip install onnx onnxruntime"):
        export(*segmentors.files(tmp_path, steps=0), tmp_path / "a.onnx")


def test_command_passes_on_no_warning_of_the_stack(tmp_path, recwarn):
    files = segmentors.files(tmp_path, steps=0)
    recwarn.clear()
    main(["export", *files, str(tmp_path / "a.onnx")])
    assert [str(warning.message) for warning in recwarn if warning.category is not DeprecationWarning] == []
