import re

import pytest
import safetensors.torch
import torch
from mmengine.model import revert_sync_batchnorm
from torch.testing import assert_close
from transformers import SegformerConfig, SegformerForImageClassification, SegformerForSemanticSegmentation

from mmseg_tapadl import load_model
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.building import build_model
from tests.published import assert_matches

X = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def config(**options):
    return load_config("segformer_b0_tapadl_cityscapes", {"model.tap": None, **options})


def theirs(kind=SegformerForSemanticSegmentation):
    torch.manual_seed(0)
    model = kind(SegformerConfig(num_labels=19)).eval().requires_grad_(False)
    for value in model.state_dict().values():
        if value.ndim == 1:  # biases and norms start as constants, which would hide a mix-up
            value += 0.02 * torch.randn_like(value)
    return model


@pytest.mark.parametrize("saved_by", ["save_pretrained", "torch.save"])
@torch.no_grad()
def test_hugging_face_logits_are_reproduced_also_from_our_own_file(save, tmp_path, saved_by):
    reference = theirs()
    reference.save_pretrained(tmp_path)
    model = load_model(config(), tmp_path if saved_by == "save_pretrained" else save(reference.state_dict()))
    assert_matches(model(X), reference(X).logits)
    assert_matches(load_model(config(), save(model.state_dict(), "ours.pth"))(X), reference(X).logits)


def in_nvidias_layout(weights):
    rules = {
        r"segformer.encoder.patch_embeddings.(\d)": lambda match: f"backbone.patch_embed{int(match[1]) + 1}",
        r"segformer.encoder.block.(\d)": lambda match: f"backbone.block{int(match[1]) + 1}",
        r"segformer.encoder.layer_norm.(\d)": lambda match: f"backbone.norm{int(match[1]) + 1}",
        r"linear_c.(\d)": lambda match: f"linear_c{int(match[1]) + 1}",
        r"layer_norm_?": "norm",
        "attention.self.query": "attn.q",
        "attention.self": "attn",
        "attention.output.dense": "attn.proj",
        "mlp.dense": "mlp.fc",
        "linear_fuse": "linear_fuse.conv",
        "batch_norm": "linear_fuse.bn",
        "classifier": "linear_pred",
    }
    for pattern, replacement in rules.items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    for key in [key for key in weights if ".key." in key]:
        weights[key.replace(".key.", ".kv.")] = torch.cat([weights.pop(key), weights.pop(key.replace("key", "value"))])
    return {**weights, "decode_head.conv_seg.weight": torch.ones(19, 128, 1, 1)}


@torch.no_grad()
def test_nvidias_layout_loads_with_its_own_eps(save, tmp_path):
    reference = theirs()
    reference.save_pretrained(tmp_path)
    weights = in_nvidias_layout(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    for name, module in reference.named_modules():
        if isinstance(module, torch.nn.LayerNorm) and "patch_embed" not in name and "attention" not in name:
            module.eps = 1e-6
    assert_matches(load_model(config(), save({"state_dict": weights}))(X), reference(X).logits)


@torch.no_grad()
def test_mmsegmentations_layout_loads_with_its_own_head(save):
    stock = config(**{"model.decode_head.type": "SegformerHead", "model.decode_head.in_index": [0, 1, 2, 3]})
    reference = revert_sync_batchnorm(build_model(stock)).eval()
    path = save({"state_dict": reference.state_dict()})
    assert_close(load_model(stock, path)(X), reference(X))
    with pytest.raises(InputError, match=r"decode_head\.type=SegformerHead"):
        load_model(config(), path)


@torch.no_grad()
def test_an_imagenet_encoder_starts_a_backbone_with_tap_as_the_identity(tmp_path):
    reference = theirs(SegformerForImageClassification)
    reference.save_pretrained(tmp_path)
    options = {"model.backbone.init_cfg.checkpoint": str(tmp_path), "model.backbone.type": "TapMixVisionTransformer"}
    model = build_model(config(**options)).eval()
    model.init_weights()
    expected = reference(X, output_hidden_states=True).hidden_states[2]
    assert_matches(model.backbone(X)[2], expected, tolerance=0.01)
