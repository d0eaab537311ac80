"""Each statistic on maps whose value is known by hand, and the probe on every backbone."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mmseg_tapadl.analysis.attention import statistics
from mmseg_tapadl.analysis.attention.geometry import Geometry, Grid
from mmseg_tapadl.analysis.attention.probe import AttentionProbe
from mmseg_tapadl.attach import attach
from mmseg_tapadl.attach.capture import Attention
from mmseg_tapadl.attach.tokens import Tokens, Windows
from tests.attach.backbones import BACKBONES, images, sharpened

EYE, UNIFORM = torch.eye(4), torch.full((4, 4), 0.25)


def onto(key, rows=4, keys=4):
    return torch.eye(keys)[key].expand(rows, keys)


def measured(clean, corrupted=None, grid=(2, 2), prefix=0, points=None):
    """`clean` and `corrupted` list each head's map. Cells are 16 pixels wide."""
    maps = torch.stack([torch.stack(clean), torch.stack(corrupted or clean)])
    tokens = Tokens(2, grid, prefix)
    geometry = Geometry.of(tokens, maps.shape[3], Grid(grid, (16, 16)), maps.device, points)
    return statistics.measure(Attention(tokens, maps=maps), geometry, picture=True)


def test_stability_is_each_heads_cosine():
    found = measured([EYE, onto(0), EYE], [EYE, onto(1), UNIFORM])
    assert found.stability.tolist() == pytest.approx([1, 0, 0.5])


def test_head_similarity_is_the_mean_over_pairs():
    found = measured([onto(0), onto(0), onto(1)], [EYE, UNIFORM, onto(0)])
    assert found.head_similarity.tolist() == pytest.approx([1 / 3, (0.5 + 0.25 + 0.5) / 3])
    assert measured([EYE]).head_similarity.isnan().all()


def test_concentration_and_received_attention():
    even, focused = torch.full((15, 15), 1 / 15), onto(7, 15, 15)
    found = measured([even, even], [even, focused], grid=(3, 5))
    assert found.concentration.tolist() == pytest.approx([0.1, 0.5 + 0.5 * 0.1])
    expected = torch.stack([torch.ones(3, 5), torch.full((3, 5), 0.5)]).double()
    expected[1, 1, 2] = 8
    torch.testing.assert_close(found.received, expected)


def test_distance_is_in_pixels():
    mean = 16 * (0 + 1 + 1 + math.sqrt(2)) / 4
    assert measured([EYE, UNIFORM, EYE.flip(0)]).distance[0].tolist() == pytest.approx([0, mean, 16 * math.sqrt(2)])


def test_reduced_keys_lie_in_the_middle_of_their_cells():
    found = measured([onto(1, 8, 2)], grid=(2, 4))
    assert found.received.tolist() == [[[0, 2]]] * 2
    assert found.distance[0].item() == pytest.approx((math.hypot(8, 40) + math.hypot(8, 24) + 2 * math.hypot(8, 8)) / 4)


def test_a_class_token_counts_as_a_key_but_has_no_place():
    found = measured([0.5 * onto(0, 5, 5) + 0.5 * torch.eye(5)], prefix=1)
    assert found.distance.tolist() == [[0], [0]]
    assert found.received[0].tolist() == [[0.5, 0.5], [0.5, 0.5]]
    assert found.concentration[0].item() == pytest.approx(0.5 * 3 / 5)


def test_deformable_keys_lie_at_their_points():
    """One group reads every key at the top left cell, and the other at the cells themselves."""
    cells = torch.tensor([[[-1.0, -1], [-1, 1]], [[1, -1], [1, 1]]])
    points = torch.stack([-torch.ones(2, 2, 2), cells]).expand(2, 2, 2, 2, 2)
    corner = 16 * (2 + math.sqrt(2)) / 4
    assert measured([EYE] * 4, points=points).distance[1].tolist() == pytest.approx([corner, corner, 0, 0])


def test_a_windows_padding_is_left_out():
    tokens = Tokens(2, (1, 3), windows=Windows((1, 2), (0, 0)))
    maps = torch.full((4, 1, 2, 2), 0.5)
    maps[3, 0, 1] = torch.tensor([1.0, 0])  # the corrupted photo differs in its padded row alone
    found = statistics.measure(
        Attention(tokens, maps=maps), Geometry.of(tokens, 2, Grid((1, 3), (16, 16)), maps.device)
    )
    assert found.stability.item() == pytest.approx(1)
    assert found.received[1, 0].tolist() == pytest.approx([1.2, 1.2, 0.6])
    assert found.distance[0].item() == pytest.approx(16 * 1 / 2.5)


def test_streaming_changes_nothing_and_pictures_shrink_by_averaging(monkeypatch):
    heads = torch.rand(2, 3, 12, 12, generator=torch.Generator().manual_seed(0)).softmax(-1)
    whole = measured(list(heads[0]), list(heads[1]), grid=(3, 4))
    monkeypatch.setattr(statistics, "_CHUNK", 2 * 3 * 12 * 5)
    monkeypatch.setattr(statistics, "_PICTURE", 6)
    streamed = measured(list(heads[0]), list(heads[1]), grid=(3, 4))
    for name in ("stability", "head_similarity", "concentration", "distance", "received"):
        torch.testing.assert_close(getattr(streamed, name), getattr(whole, name), rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(streamed.maps.float(), 12 * torch.nn.functional.avg_pool2d(heads, 2))


def test_no_whole_map_is_held_at_1024_pixels():
    class Largest(TorchDispatchMode):
        entries = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            out = func(*args, **(kwargs or {}))
            self.entries = max(self.entries, out.numel() if torch.is_tensor(out) else 0)
            return out

    tokens, q = Tokens(2, (64, 64)), torch.ones(2, 2, 4096, 4)
    with Largest() as largest:
        found = statistics.measure(
            Attention(tokens, q=q, k=q), Geometry.of(tokens, 4096, Grid((64, 64), (16, 16)), q.device), True
        )
    assert largest.entries <= 4096**2 // 4
    assert found.distance[0, 0].item() == pytest.approx(0.5214 * 1024, rel=1e-3)  # two random points in a square


@pytest.mark.parametrize(
    ("shape", "patch", "step"), [((12, 15), None, 16), ((11, 15), 1, 16), ((6, 8), None, 32), ((13, 18), 14, 14)]
)
def test_the_stride_is_found_whether_the_network_pads_or_crops(shape, patch, step):
    assert Grid.over((180, 240), shape, patch).step == (step, step)


@pytest.mark.parametrize("tap", [True, None])
@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_can_be_probed(name, tap):
    case = BACKBONES[name]
    backbone = attach(sharpened(case), tap)
    backbone.eval()
    pair = images(case)
    same, other = AttentionProbe(backbone, pair[:1].repeat(2, 1, 1, 1)), AttentionProbe(backbone, pair)
    assert len(other.layers) == (case.maps or case.blocks)
    assert bool(other.branches) == bool(tap)
    for at, layer in other.layers.items():
        assert same.layers[at].stability.tolist() == pytest.approx([1] * len(layer.stability))
        assert (layer.stability < 1).all()
        assert ((layer.distance > 0) & (layer.distance < math.hypot(*case.size))).all()
        assert layer.received.isfinite().all()
        assert (layer.geometry.points is not None) == (name == "dat")
        torch.testing.assert_close(layer.received[0], same.layers[at].received[1])
