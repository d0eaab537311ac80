import torch
import torch.nn.functional as F
from mmseg.models.backbones import MixVisionTransformer
from torch import nn

from mmseg_tapadl import ops
from mmseg_tapadl.models.cost import multiply_adds


class Attention(nn.Module):
    def forward(self, x):
        return F.scaled_dot_product_attention(x, x, x)


class Pool(nn.Module):
    def forward(self, x):
        return ops.tap_pool(x, x[..., :4])


def test_counts_by_hand():
    assert multiply_adds(nn.Conv2d(3, 8, 4, stride=4), (3, 16, 32)) == 4 * 8 * 8 * 3 * 16
    assert multiply_adds(Attention(), (2, 10, 8)) == 2 * (2 * 10 * 10 * 8)
    assert multiply_adds(Pool(), (5, 6, 7)) == 5 * 6 * 7 * 25


def test_attention_inside_a_stock_backbone_is_counted():
    model = MixVisionTransformer(
        embed_dims=8,
        num_stages=1,
        num_layers=[1],
        num_heads=[1],
        patch_sizes=[7],
        strides=[4],
        sr_ratios=[1],
        out_indices=[0],
    )
    tokens = 8 * 8
    embedding, linears, depthwise = 3 * 49 * 8, 12 * 8 * 8, 9 * 32
    assert multiply_adds(model, (3, 32, 32)) == tokens * (embedding + linears + depthwise + 2 * tokens * 8)


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.SyncBatchNorm(4))
    before = {key: value.clone() for key, value in model.state_dict().items()}
    multiply_adds(model, (3, 8, 8))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert model.training
    assert model[0].weight.requires_grad
