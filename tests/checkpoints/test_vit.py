import itertools

import pytest
import timm
import torch
import transformers
from mmengine.config import Config
from torch import nn

from mmseg_tapadl import load_model
from mmseg_tapadl.attach import attach
from mmseg_tapadl.checkpoints import initialise, read_checkpoint
from mmseg_tapadl.checkpoints.loading import load_part
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.building import build_model
from tests.attach.backbones import VIT, registered
from tests.published import assert_matches

X = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
TIMM = dict(embed_dim=16, depth=2, num_heads=2, patch_size=8, img_size=32, mlp_ratio=2)
HUGGING_FACE = dict(
    hidden_size=16, num_hidden_layers=2, num_attention_heads=2, patch_size=8, image_size=32, layer_norm_eps=1e-6
)
MMSEG = dict(img_size=32, patch_size=8, embed_dims=16, num_layers=2, num_heads=2, mlp_ratio=2, patch_bias=True)

# How each library builds the same ViT, and gives its normalised patch tokens.
VITS = {
    "hugging face": (
        lambda: transformers.ViTModel(transformers.ViTConfig(intermediate_size=32, **HUGGING_FACE)),
        lambda model: model(X).last_hidden_state[:, 1:],
    ),
    "timm": (
        lambda: timm.create_model("vit_tiny_patch16_224", num_classes=0, **TIMM),
        lambda model: model.forward_features(X)[:, 1:],
    ),
    "mmpretrain": (
        registered("mmpretrain", "VisionTransformer", out_type="raw", **VIT),
        lambda model: model(X)[0][:, 1:],
    ),
    "mmseg": (
        registered("mmseg", "VisionTransformer", final_norm=True, norm_cfg=dict(type="LN", eps=1e-6), **MMSEG),
        lambda model: model(X)[0].flatten(2).mT,
    ),
}


def randomised(model):
    torch.manual_seed(0)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.3)
    model.eval()
    return model


@pytest.mark.parametrize(("source", "target"), list(itertools.product(VITS, list(VITS)[1:])))
@torch.no_grad()
def test_vit_weights_move_between_libraries(source, target):
    theirs, ours = randomised(VITS[source][0]()), VITS[target][0]()
    load_part(ours, theirs.state_dict(), source, strict=True)
    ours.eval()
    assert_matches(VITS[target][1](ours), VITS[source][1](theirs))


@pytest.mark.parametrize("registers", [False, True])
@torch.no_grad()
def test_dinov2_loads_from_hugging_faces_and_timms_files_into_the_wrapped_backbone(save, tmp_path, registers):
    kind = "Dinov2WithRegisters" if registers else "Dinov2"
    settings = getattr(transformers, f"{kind}Config")(mlp_ratio=2, **HUGGING_FACE)
    theirs = randomised(getattr(transformers, f"{kind}Model")(settings))
    theirs.save_pretrained(tmp_path)
    expected = theirs(X, output_hidden_states=True).hidden_states[1][:, -16:]

    name = f"vit_small_patch14{'_reg4' * registers}_dinov2"
    bare = timm.create_model(name, **TIMM)
    load_part(bare, read_checkpoint(tmp_path), "", strict=True)
    for path in (tmp_path, save(bare.state_dict())):
        init_cfg = dict(type="Pretrained", checkpoint=str(path))
        backbone = registered("mmseg", "TIMMBackbone", model_name=name, pretrained=False, out_indices=(0, 1), **TIMM)
        initialise(wrapped := backbone(init_cfg=init_cfg))
        assert_matches(wrapped.eval()(X)[0].flatten(2).mT, expected)


@pytest.mark.parametrize("library", ["timm", "mmpretrain", "mmseg"])
def test_the_position_embedding_is_resized_along_the_right_axes(library):
    build = {
        "timm": lambda: timm.create_model("vit_tiny_patch16_224", **{**TIMM, "img_size": (16, 48)}, num_classes=0),
        "mmpretrain": lambda: VITS["mmpretrain"][0](img_size=(16, 48)),
        "mmseg": lambda: VITS["mmseg"][0](img_size=(16, 48)),
    }
    weights, model = VITS["timm"][0]().state_dict(), build[library]()
    weights["pos_embed"][0, :, 0] = torch.tensor([9.0] + [1.0] * 8 + [-1.0] * 8)  # class token, top half, bottom half
    load_part(model, weights, "", strict=True)
    assert model.pos_embed[0, 0, 0] == 9
    assert model.pos_embed[0, 1:, 0].sign().tolist() == [1] * 6 + [-1] * 6


def test_smaller_patches_give_the_tokens_of_enlarged_ones():
    source = VITS["timm"][0]()
    model = timm.create_model("vit_tiny_patch16_224", num_classes=0, **{**TIMM, "patch_size": 4, "img_size": 16})
    load_part(model, source.state_dict(), "", strict=True)
    patches = X[..., :4, :4]
    enlarged = nn.functional.interpolate(patches, (8, 8), mode="bicubic")
    torch.testing.assert_close(model.patch_embed.proj(patches), source.patch_embed.proj(enlarged))


def downloaded(name):
    try:
        read_checkpoint(f"hf://{name}")
        return transformers.AutoConfig.from_pretrained(name) and name
    except (InputError, OSError) as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def photos():
    """Real photos that ship with scikit-image."""
    from skimage import data, transform

    resized = [transform.resize(photo, (224, 224)) for photo in (data.astronaut(), data.chelsea(), data.coffee())]
    return torch.stack([torch.tensor(photo).float().permute(2, 0, 1) for photo in resized]) * 2 - 1


def relative_error(actual, expected):
    return ((actual - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)).max()


@pytest.mark.download
@torch.no_grad()
def test_pretrained_vit_keeps_its_features_and_its_top_1_with_tap(photos):
    name = downloaded("google/vit-base-patch16-224")
    expected = transformers.ViTForImageClassification.from_pretrained(name)(photos).logits
    model = dict(
        type="TapAdlImageClassifier",
        backbone=dict(type="VisionTransformer", arch="base", out_type="cls_token"),
        head=dict(type="VisionTransformerClsHead", in_channels=768, num_classes=1000),
    )
    model = load_model(Config(dict(default_scope="mmpretrain", model=model)), f"hf://{name}")
    stock = model.backbone(photos)
    assert relative_error(model.head(stock), expected) < 1e-3
    with_tap = attach(model.backbone)(photos)
    assert relative_error(with_tap[0], stock[0]) < 0.02
    assert torch.equal(model.head(with_tap).argmax(1), expected.argmax(1))


@pytest.mark.download
@torch.no_grad()
def test_pretrained_dinov2_keeps_its_features_with_tap(photos):
    name = downloaded("facebook/dinov2-small")
    hidden = transformers.AutoModel.from_pretrained(name)(photos, output_hidden_states=True).hidden_states
    model = build_model(load_config("dinov2_tapadl_cityscapes", {"model.backbone.img_size": 224})).eval()
    model.init_weights()
    for features, layer in zip(model.backbone(photos), (3, 6, 9, 12), strict=True):
        assert relative_error(features.flatten(2).mT, hidden[layer][:, 1:]) < 0.02
