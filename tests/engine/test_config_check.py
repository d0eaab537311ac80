import shutil
import sys

import pytest
from mmengine.config import Config

from mmseg_tapadl.checks import check_config
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from tests.engine.runs import CLASSIFIER, SEGMENTOR, train

SLIDE = {"model.test_cfg": dict(mode="slide", crop_size=(8, 8), stride=(8, 8))}
HEAD = "model.decode_head"


@pytest.fixture(scope="module")
def cfg():
    return load_config(SEGMENTOR, SLIDE)


@pytest.mark.parametrize(
    ("key", "value"),
    {
        "model.test_cfg.window_batch": -1,
        "model.test_cfg.stride": (0, 0),
        "model.test_cfg.crop_size": None,
        "model.test_cfg.mode": "slid",
        "model.test_cfg.mod": "slide",
        "model.data_preprocessor.std": [1, 0, 1],
        "model.data_preprocessor.bgr_to_rgb": "flase",
        "model.data_preprocessor.men": [1, 1, 1],
        "model.backbone.type": "MixVisionTransformr",
        "modle.x": 1,
        "pack.0.type": "Other",
        "train_cfg.val_interval": 0,
        "train_cfg.max_iter": 5,
        "train_dataloader.batch_size": 1.5,
        "val_dataloader.num_worker": 1,
        "optim_wrapper.optimizer.lr": -1,
        "optim_wrapper.paramwise_cfg.norm_decay_mul": 0,
        "default_hooks.checkpoint.interval": 0,
        "default_hooks.checkpoint.save_best": 3,
        "default_hooks.chekpoint": dict(interval=3),
        "optim_wrapper.acumulative_counts": 2,
        "param_scheduler.7.end": 2,
        "model.train_cfg.foo": 1,
        "train_dataloader.dataset": None,
        "weights": "ema",
        "data_preprocessor.mean": [0, 0, 0],
        "model.backbone.drop_path_rate": 1.5,
        "val_evaluator": dict(type="IoUMetric", ignore_index=0),
    }.items(),
)
def test_every_command_refuses_a_value_or_key_without_a_meaning(key, value, cfg):
    with pytest.raises(InputError, match=key):
        check_config(load_config(cfg, {key: value}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({f"{HEAD}.num_classes": 5}, "num_classes` is 5, but the data set has 19"),
        ({"model.auxiliary_head": dict(type="FCNHead", num_classes=20)}, "auxiliary_head.num_classes` is 20"),
        ({f"{HEAD}.num_classes": 2, f"{HEAD}.out_channels": 1}, "use_sigmoid=True"),
        ({f"{HEAD}.loss_decode": dict(type="CrossEntropyLoss", class_weight=[1, 2])}, "It needs 19"),
        ({f"{HEAD}.loss_decode": dict(type="DiceLoss", loss_name="dice")}, "not trained on"),
        ({f"{HEAD}.ignore_index": 0}, "padding would count"),
        ({"model.data_preprocessor.batch_augments": [dict(type="Any")]}, "TapAdlEncoderDecoder"),
        ({"train_cfg": dict(_delete_=True, type="EpochBasedTrainLoop", max_epochs=1)}, "never ends"),
        ({"val_dataloader.sampler.type": "InfiniteSampler"}, "never ends"),
        ({"val_dataloader.batch_size": 2, "val_dataloader.drop_last": True}, "leave images out"),
        ({"param_scheduler.1.by_epoch": True}, "would never act"),
        ({"param_scheduler.1.end": 6}, "rate of 0"),
        ({"default_hooks.checkpoint.by_epoch": True}, "never save"),
        ({"default_hooks.checkpoint.intervall": 3}, "Did you mean interval"),
        ({"train_dataloader.dataset.pipeline.2.cat_max_ration": 0.5}, "Did you mean cat_max_ratio"),
        ({"total_batch": 8, "optim_wrapper.accumulative_counts": 4}, "would be 16"),
        ({f"{HEAD}.type": "Mask2FormerHead"}, "pip install mmdet"),
        ({"visualizer.vis_backends": [dict(type="TensorboardVisBackend")]}, "pip install tensorboard"),
    ],
)
def test_settings_that_cannot_train_together_are_refused(options, message, cfg, monkeypatch):
    for package in ("mmdet", "tensorboard"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=message):
        check_config(load_config(cfg, options), training=True, processes=2)


@pytest.mark.parametrize(
    "name",
    [
        "mmseg::ocrnet/ocrnet_hr18_4xb2-160k_cityscapes-512x1024.py",
        "mmseg::stdc/stdc1_4xb12-80k_cityscapes-512x1024.py",
        "mmpretrain::swin_transformer/swin-tiny_16xb64_in1k.py",
    ],
)
def test_stock_configs_and_overrides_pass(name, tmp_path):
    scope = name.partition("::")[0]
    (tmp_path / "stock.py").write_text(f"_base_ = {name!r}\ndefault_scope = {scope!r}\n")
    options = {
        "randomness.seed": 1,
        "optim_wrapper.accumulative_counts": 2,
        "default_hooks.checkpoint.save_best": "auto",
    }
    check_config(load_config(tmp_path / "stock.py", options), training=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["val_dataloader.dataset.pipeline.2.meta_keys=[img_path]"], "Validation fails on its first image"),
        (["val_evaluator.type=IoUMetric", "default_hooks.checkpoint.save_best=mDice"], "gives only aAcc, mIoU"),
        (["default_hooks.checkpoint.save_best=night/mIoU"], "validation gives only"),
        (["model.backbone.in_channels=4", "val_cfg=None"], "fails before its first step"),
    ],
)
def test_nothing_waits_for_the_first_validation(options, message, streets, tmp_path, capsys):
    assert message in train(SEGMENTOR, streets, tmp_path, options=options)
    assert "Iter(train)" not in capsys.readouterr().out


@pytest.mark.parametrize("option", ["foo", "model.data_preprocessor.size=[(32,32]"])
def test_option_that_is_no_key_and_value_is_refused(option, tmp_path, capsys):
    assert train(SEGMENTOR, tmp_path, tmp_path, options=[option]) == 2
    assert f"{option!r} is not KEY=VALUE" in capsys.readouterr().err


def test_module_beside_a_base_config_is_found_also_from_a_copy_of_the_config(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (home := tmp_path / "project").mkdir()
    (home / "beside_config.py").write_text("import beside_helper\n")
    (home / "beside_helper.py").write_text("")
    (home / "base.py").write_text("custom_imports = dict(imports=['beside_config'])\n")
    (tmp_path / "leaf.py").write_text("_base_ = ['project/base.py']\n")
    text = load_config(tmp_path / "leaf.py").pretty_text
    sys.path.remove(str(home))
    del sys.modules["beside_config"], sys.modules["beside_helper"]

    (work := tmp_path / "work").mkdir()
    (work / "copy.py").write_text(text)
    load_config(work / "copy.py")
    assert sys.modules["beside_config"].__file__ == str(home / "beside_config.py")

    (work / "beside_config.py").write_text("other = 1\n")
    with pytest.raises(InputError, match="has taken that name"):
        load_config(work / "copy.py")
    (work / "broken.py").write_text("1 / 0\n")
    for name in ("broken", "absent"):
        with pytest.raises(InputError, match=f"The module {name} of `custom_imports` cannot be imported"):
            load_config(work / "copy.py", {"custom_imports.imports": [name]})
    del sys.modules["beside_config"], sys.modules["beside_helper"]


def test_settings_with_a_meaning_pass(cfg, monkeypatch):
    monkeypatch.setitem(sys.modules, "cityscapesscripts", None)
    options = {
        "model.backbone": dict(_delete_=True, type="TIMMBackbone", model_name="own", dim_head=64, keep_ratio=0.7),
        "param_scheduler": [dict(type="PolyParamScheduler", param_name="lr", convert_to_iter_based=True)],
        "test_evaluator": dict(type="CityscapesMetric", output_dir="masks"),
        "val_evaluator": dict(type="IoUMetric", ignore_index=0),
        "val_dataloader.dataset.ignore_index": 0,
    }
    check_config(load_config(cfg, options), training=True)


def test_classifier_needs_an_output_for_each_class_folder(classes, tmp_path):
    data = shutil.copytree(classes, tmp_path / "data")
    shutil.copytree(data / "a", data / "c")
    assert "`model.head.num_classes` is 2, but the data set has 3" in train(CLASSIFIER, data, tmp_path / "work")


def test_users_file_with_the_name_of_the_config_stays(streets, tmp_path):
    (own := tmp_path / SEGMENTOR.name).write_text("mine = 1\n")
    assert f"{own} would be overwritten" in train(SEGMENTOR, streets, tmp_path)
    assert own.read_text() == "mine = 1\n"


def test_names_stay_text_in_a_copy_of_the_config(tmp_path):
    names = ["{{ fileDirname }}", "{{$HOME:x}}", "\\{{{_base_.x}}}"]
    (tmp_path / "copy.py").write_text(load_config(Config(dict(classes=names))).pretty_text)
    assert load_config(tmp_path / "copy.py").classes == names
