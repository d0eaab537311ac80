import argparse
import itertools
import json

import pytest
import torch
import torch.nn.functional as F

from mmseg_tapadl import load_model
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models import DAT
from mmseg_tapadl.models.backbones.dat.deformable import DeformableAttention
from mmseg_tapadl.models.backbones.dat.windows import WindowAttention
from mmseg_tapadl.models.building import build_model
from tests.published import assert_matches, parameter_count, recording
from tests.reference import recipe

SMALL = dict(channels=8, depths=(2, 1, 2, 2), heads=1)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """With the constants and the pickled configuration that the authors' files hold."""
    constants = json.loads((recipe.HERE / "dat_tiny.json").read_text())["computed_buffers"]
    weights = recipe.checkpoint("dat_tiny") | {key: torch.zeros(shape) for key, shape in constants.items()}
    path = tmp_path_factory.mktemp("dat") / "dat_tiny_in1k_224.pth"
    torch.save({"model": weights, "config": argparse.Namespace(seed=0)}, path)
    return path


@torch.no_grad()
def test_tiny_matches_the_reference(published):
    model, expected = load_model("dat_tiny_imagenet", published), recipe.expected("dat_tiny")
    layers = dict(stem="downsamples.0", block0="stages.0.0", stage2_block0="stages.2.0")
    layers |= {f"stage{stage}": f"stages.{stage}" for stage in range(4)} | dict(stage2_block1_attn="stages.2.1.attn")
    layers |= {f"stage{stage}_block1_positions": f"stages.{stage}.1.attn.offsets" for stage in (2, 3)}
    with recording(model.backbone, layers) as seen:
        seen["logits"] = model(recipe.image(2, 224, 224))
    assert_matches(seen.pop("logits"), expected.pop("logits"))
    for name, reference in expected.items():
        first = seen[name][0] if name.endswith("positions") else seen[name][:1]
        assert_matches(first.permute(0, 3, 1, 2)[:, : reference.shape[1]], reference, name)


@pytest.mark.parametrize(
    ("config", "count"),
    [
        ("dat_tiny_imagenet", 28_319_138),
        ("dat_small_imagenet", 49_700_402),
        ("dat_base_imagenet", 87_881_632),
        ("dat_base_384_imagenet", 88_178_272),
    ],
)
def test_parameter_counts(config, count):
    assert parameter_count(config) == count


def test_a_classifier_starts_a_segmentor_with_other_tables(published):
    backbone = dict(img_size=384, window_size=12, init_cfg=dict(type="Pretrained", checkpoint=str(published)))
    model = build_model(load_config("dat_tiny_tapadl_cityscapes", {"model.backbone": backbone}))
    model.init_weights()
    stored = recipe.weight("stages.2.attns.1.rpe_table", (12, 27, 27))
    torch.testing.assert_close(
        model.backbone.stages[2][1].attn.rpe_table, F.interpolate(stored[None], (47, 47), mode="bicubic")[0]
    )
    for size in ((33, 47), (5, 70)):
        with torch.no_grad():
            assert model.eval().predict(torch.randn(1, 3, *size))[0].pred_sem_seg.shape == size


def test_maps_hold_no_cell_of_padding_alone():
    maps = DAT(SMALL)(torch.randn(1, 3, 33, 72))
    assert [level.shape[1:] for level in maps] == [(8, 9, 18), (16, 5, 9), (32, 3, 5), (64, 2, 3)]


@pytest.mark.parametrize(("shifted", "height", "width"), [(False, 4, 7), (True, 4, 7), (True, 2, 3)])
def test_windows_on_a_padded_oblong_map(shifted, height, width):
    """Against one attention over the whole padded map, with a mask from the cells' coordinates."""
    attention, x = WindowAttention(4, 2, 3, shifted).double(), torch.randn(2, height, width, 4).double()
    table, shift = torch.nn.init.normal_(attention.relative_position_bias_table), 2 * shifted
    padded = F.pad(x, (0, 0, 0, -width % 3, 0, -height % 3))
    sides = torch.tensor(padded.shape[1:3])
    rolled = (torch.cartesian_prod(*map(torch.arange, sides)) - shift) % sides
    together = sum((label[:, None] != label).any(-1) for label in (rolled // 3, rolled >= sides - shift)) == 0
    down, right = ((rolled[:, None] - rolled).clamp(-2, 2) + 2).unbind(-1)
    bias = table.T[:, 5 * down + right].masked_fill(~together, -torch.inf)
    q, k, v = attention.qkv(padded).reshape(2, -1, 3, 2, 2).permute(2, 0, 3, 1, 4)
    expected = ((q @ k.mT / 2**0.5 + bias).softmax(-1) @ v).transpose(1, 2).reshape(padded.shape)
    torch.testing.assert_close(attention(x), attention.proj(expected)[:, :height, :width])


def read(maps, point):
    """[C, H, W] at (y, x), as a sum of tents."""
    rows, columns = (
        (1 - (torch.arange(side) - (place + 1) * (side - 1) / 2).abs()).clamp(min=0)
        for side, place in zip(maps.shape[1:], point, strict=True)
    )
    return torch.einsum("chw,h,w->c", maps, rows, columns)


@torch.no_grad()
def test_deformable_attention_on_an_oblong_map():
    attention, x = DeformableAttention(8, 4, 2, 3, side=4).double(), torch.randn(2, 2, 3, 8).double()
    table = torch.nn.init.normal_(attention.rpe_table).unflatten(0, (2, 2))
    centres = torch.tensor(list(itertools.product((-1 / 2, 1 / 2), (-2 / 3, 0, 2 / 3))), dtype=torch.float64)
    z, positions = x[1].permute(2, 0, 1).unflatten(0, (2, 4)), attention.offsets(attention.q(x))[1].flatten(1, 2)
    sampled = torch.stack([torch.cat([read(z[g], positions[g, key]) for g in range(2)]) for key in range(6)])
    bias = [read(table[g], (centre - point) / 2) for centre in centres for g in range(2) for point in positions[g]]
    bias = torch.stack(bias).view(6, 2, 6, 2).permute(1, 3, 0, 2).flatten(0, 1)
    q, k, v = (t.view(6, 4, 2).transpose(0, 1) for t in (attention.q(x[1]), attention.k(sampled), attention.v(sampled)))
    expected = ((q @ k.mT / 2**0.5 + bias).softmax(-1) @ v).transpose(0, 1).reshape(2, 3, 8)
    torch.testing.assert_close(attention(x)[1], attention.proj(expected))

    attention.offsets.proj.weight.mul_(1e6)  # every key moves as far as it can
    moves = (attention.offsets(x).flatten(2, 3) - centres).abs()
    torch.testing.assert_close(moves, torch.tensor([2 / 2, 2 / 3], dtype=torch.float64).expand_as(moves))


def test_positions_keep_their_precision_under_autocast():
    model = DAT(SMALL)
    with torch.autocast("cpu", torch.bfloat16), recording(model, dict(points="stages.2.1.attn.offsets")) as seen:
        maps = model(torch.randn(2, 3, 64, 96))
    sum(level.square().mean() for level in maps).backward()
    assert seen["points"].dtype == torch.float32
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_stochastic_depth_rises_across_stages():
    rates = [block.drop_path.drop_prob for stage in DAT(SMALL, drop_path_rate=0.6).stages for block in stage]
    assert rates == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6])


@pytest.mark.parametrize("mistake", [dict(img_size=100), dict(img_size=(224, 224)), dict(window_size=0)])
def test_a_wrong_setting_is_named(mistake):
    with pytest.raises(InputError, match=f"backbone.{next(iter(mistake))}"):
        DAT(SMALL, **mistake)
