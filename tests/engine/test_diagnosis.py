"""A model that fails in its first pass is blamed on the setting that is wrong."""

import pytest

from tests.engine.runs import CLASSIFIER, SEGMENTOR, train

PSP = "model.auxiliary_head = dict(type='PSPHead', in_channels=8, channels=4, num_classes=19, norm_cfg=dict(type='BN'))"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            "model.decode_head.in_channels = [9]",
            "`model.decode_head.in_channels` is [9], but its feature maps have [8]",
        ),
        ("model.decode_head.in_index = [1]", "`model.decode_head.in_index` is [1], but there are 1 feature maps"),
        ("model.neck = dict(type='FPN', in_channels=[9], out_channels=8, num_outs=1)", "`model.neck.in_channels` is"),
        (f"{PSP}\nmodel.auxiliary_head.in_channels = 9", "`model.auxiliary_head.in_channels` is 9, but"),
        (f"{PSP}\ntrain_dataloader = dict(batch_size=1)", "Set `train_dataloader.batch_size` to at least 2"),
        (  # the seventh image is alone in its batch
            f"{PSP}\ntrain_dataloader = dict(sampler=dict(type='DefaultSampler'))",
            "`train_dataloader.drop_last=True`",
        ),
    ],
)
def test_the_setting_is_named(change, message, streets, tmp_path):
    (config := tmp_path / "my.py").write_text(f"_base_ = [{str(SEGMENTOR)!r}]\nmodel = _base_.model\n{change}\n")
    assert message in train(config, streets, tmp_path / "work")


def test_a_classifiers_head_is_named(classes, tmp_path):
    assert "`model.head.in_channels` is 5" in train(CLASSIFIER, classes, tmp_path, options=["model.head.in_channels=5"])
