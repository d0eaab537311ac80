"""Stand-ins for what only a cluster shows, and validation beside `test`."""

import sys
from pathlib import Path

import pytest
import torch
from mmseg.structures import SegDataSample
from torch.testing import assert_close

from mmseg_tapadl.benchmarks.segmentation import base
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.evaluation import evaluate, scoring, sets
from mmseg_tapadl.inference.openmmlab import wrap
from mmseg_tapadl.models.building import build_model
from tests import segmentors


def test_the_ranks_share_the_hashing_before_the_first_works_alone(city, tmp_path, monkeypatch):
    calls, first_alone = [], scoring.on_first_rank

    def share(work, items):
        calls.append(list(items))
        return list(map(work, items))

    monkeypatch.setattr(base, "file_hashes", lambda files, shared: calls.append(list(files) if shared else None))
    monkeypatch.setattr(sets, "map_over_ranks", share)
    monkeypatch.setattr(scoring, "on_first_rank", lambda *call: calls.append("alone") or first_alone(*call))
    options = dict(corruptions=["contrast"], severities=[1], data_root=city, quiet=True)
    evaluate(segmentors.config(), segmentors.trained(), tmp_path, "corruptions", **options)
    assert {Path(file) for file in calls[0]} == set(city.glob("*/val/*/*.png"))
    assert ["clean", "contrast/1"] in calls


def test_scoring_waits_as_long_as_the_config_says(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setattr("mmseg_tapadl.engine.distributed._export_ranks", lambda *_: None)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda _, timeout: sys.exit(timeout.seconds))
    flags = ["--launcher", "pytorch", "--cfg-options", "env_cfg.dist_cfg.timeout=7200"]
    with pytest.raises(SystemExit, match="7200"):
        main(["test", "fan_nano_tapadl_cityscapes", "none.pth", *flags])


@torch.no_grad()
@pytest.mark.parametrize("test_cfg", [dict(mode="whole"), dict(mode="slide", crop_size=(20, 30), stride=(15, 15))])
def test_validation_pads_a_plain_vit_as_the_predictor_does(test_cfg):
    narrow = {"model.backbone.embed_dim": 12, "model.decode_head.in_channels": [12] * 4, "model.test_cfg": test_cfg}
    cfg = load_config("dinov2_camvid", narrow)
    model, levels = build_model(cfg).eval(), 255 * torch.rand(1, 3, 33, 47)
    sample = SegDataSample(metainfo=dict(ori_shape=(33, 47), img_shape=(33, 47)))
    (validated,) = model.val_step(dict(inputs=list(levels), data_samples=[sample]))
    assert_close(validated.seg_logits.data, wrap(model, cfg).logits(levels)[0])
