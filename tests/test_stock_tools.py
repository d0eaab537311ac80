"""MMSegmentation's own Runner, `init_model` and `MMSegInferencer`, on a shipped config."""

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner
from mmseg.apis import MMSegInferencer, inference_model, init_model

from mmseg_tapadl import config_path, load_model
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.errors import InputError
from tests import layouts

CONFIG = config_path("fan_nano_tapadl_cityscapes")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The stock Runner after two steps and a validation, and a file with its weights."""
    folder = tmp_path_factory.mktemp("stock")
    cfg = Config.fromfile(CONFIG)
    set_data_root(cfg, layouts.cityscapes(folder / "data", dict(train=2, val=2)))
    cfg.merge_from_dict({"work_dir": str(folder), "train_cfg.max_iters": 2, "train_dataloader.batch_size": 1})
    runner = Runner.from_cfg(cfg)
    runner.train()
    # On torch 2.6 and later, MMEngine 0.10.7 cannot read the checkpoints that it writes itself. Our reader can.
    model = load_model(CONFIG, folder / "iter_2.pth")
    torch.save(dict(state_dict=model.state_dict(), meta=dict(dataset_meta=model.dataset_meta)), folder / "plain.pth")
    return runner, model, str(folder / "plain.pth")


def test_runner_trains_with_tap_and_adl_and_scores(trained):
    runner, model, _ = trained
    assert "train/loss_adl" in runner.message_hub.log_scalars
    assert model.backbone.blocks[0].tap.predictor[1].num_batches_tracked == 2
    assert runner.test()["mIoU"] == runner.message_hub.get_scalar("val/mIoU").current()


def test_init_model_and_the_inferencer_predict_as_load_model_does(trained, tmp_path):
    _, model, checkpoint = trained
    photo = str(layouts.save(layouts.scene("photo")[0], tmp_path / "photo.png"))
    expected = inference_model(model, photo)
    found = inference_model(init_model(CONFIG, checkpoint, device="cpu"), photo)
    assert torch.equal(found.seg_logits.data, expected.seg_logits.data)

    inferencer = MMSegInferencer(CONFIG, checkpoint, device="cpu")
    assert torch.equal(inferencer(photo, return_datasamples=True).seg_logits.data, expected.seg_logits.data)
    mask = inferencer(photo, out_dir=str(tmp_path / "out"), with_labels=False)["predictions"]
    np.testing.assert_array_equal(mask, expected.pred_sem_seg.data[0])
    assert (tmp_path / "out/vis/photo.png").is_file()


def test_the_stacks_own_configs_are_found_by_name():
    name = "segformer_mit-b0_8xb1-160k_cityscapes-1024x1024"
    assert config_path(f"mmseg::{name}") == config_path(f"mmseg::segformer/{name}.py")
    assert load_config(f"mmseg::{name}").model.backbone.type == "MixVisionTransformer"
    assert load_config("mmpretrain::resnet18_8xb32_in1k").model.backbone.depth == 18
    with pytest.raises(InputError, match=f"Did you mean {name}"):
        config_path(f"mmseg::{name[:-1]}")
    with pytest.raises(InputError, match="Choose from mmseg, mmpretrain"):
        config_path(f"mmsegmentation::{name}")
