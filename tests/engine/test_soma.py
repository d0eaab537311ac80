"""What SoMA's published recipe needs, without its weights or MMDetection."""

import numpy as np
import pytest
import torch
from mmcv.ops import multi_scale_deform_attn
from mmengine.dataset import Compose
from mmseg.registry import MODELS

from mmseg_tapadl.config import load_config, scope_of
from mmseg_tapadl.datasets.configure import dataset_to_score
from tests import layouts
from tests.engine.runs import SEGMENTOR, train


@pytest.mark.parametrize(("kind", "size"), [("acdc", (1080, 1920)), ("bdd100k", (720, 1280))])
def test_each_data_set_is_scored_at_its_own_size(kind, size, tmp_path):
    layouts.save(np.zeros((*size, 3), np.uint8), tmp_path / "image.png")
    cfg = load_config("soma_cityscapes")
    steps = [step for step in dataset_to_score(cfg, kind=kind)["pipeline"] if "Annotations" not in step["type"]]
    with scope_of(cfg):
        assert Compose(steps)(dict(img_path=str(tmp_path / "image.png")))["inputs"].shape[1:] == size


class DeformableNeck(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = multi_scale_deform_attn.MultiScaleDeformableAttention(8, 2, 1, batch_first=True)

    def forward(self, maps):
        tokens, grid = maps[0].flatten(2).mT, torch.tensor([maps[0].shape[2:]])
        points = torch.rand(*tokens.shape[:2], 1, 2)
        out = self.attention(tokens, reference_points=points, spatial_shapes=grid, level_start_index=torch.tensor([0]))
        return [out.mT.reshape(maps[0].shape)]


def test_amp_hands_deformable_attention_no_bfloat16(streets, tmp_path, monkeypatch):
    """The compiled op has no kernel for it. Here its form in PyTorch gets the same arguments."""
    sample, dtypes = multi_scale_deform_attn.multi_scale_deformable_attn_pytorch, set()

    def op(values, *others):
        dtypes.add(values.dtype)
        return sample(values, *others)

    monkeypatch.setattr(multi_scale_deform_attn, "multi_scale_deformable_attn_pytorch", op)
    monkeypatch.setitem(MODELS.module_dict, "DeformableNeck", DeformableNeck)
    options = ["model.neck.type=DeformableNeck", "train_cfg.max_iters=4"]
    assert train(SEGMENTOR, streets, tmp_path, "--amp", options=options) == 0
    assert dtypes == {torch.float32}
