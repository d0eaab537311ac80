"""`model.tune` in a training run."""

import pytest
import torch
from mmseg.models import MixVisionTransformer
from mmseg.registry import MODELS

from tests.engine.runs import SEGMENTOR, load, train

TUNED = ["model.type=TapAdlEncoderDecoder", "model.tune.method=frozen", "train_cfg.max_iters=4"]


class LoadsItself(MixVisionTransformer):
    def __init__(self, file, **settings):
        super().__init__(**settings)
        self.load_state_dict(torch.load(file, weights_only=True))

    def init_weights(self):
        pass


@pytest.mark.parametrize(
    "options",
    [[], ["model.backbone.init_cfg.type=Pretrained", "model.backbone.init_cfg.checkpoint=None"]],
    ids=["no init_cfg", "no checkpoint"],
)
def test_random_weights_are_not_frozen(options, streets, tmp_path):
    assert "`model.tune` freezes the backbone" in train(SEGMENTOR, streets, tmp_path, options=[*TUNED, *options])
    assert not list(tmp_path.iterdir())


def test_a_backbone_may_load_its_own_weights(streets, finished, tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS.module_dict, "LoadsItself", LoadsItself)
    weights = load(finished / "iter_8.pth")["state_dict"]
    own = {key.removeprefix("backbone."): value for key, value in weights.items() if key.startswith("backbone.")}
    torch.save(own, tmp_path / "own.pth")
    options = [*TUNED, "model.backbone.type=LoadsItself", f"model.backbone.file={tmp_path / 'own.pth'}"]
    assert train(SEGMENTOR, streets, tmp_path / "work", options=options) == 0


def test_frozen_sync_norms_stay_and_the_log_counts_what_trains(streets, finished, tmp_path, capsys):
    options = [*TUNED, "model.tune.method=lora", "model.tune.rank=1", "model.tune.head=False"]
    assert train(SEGMENTOR, streets, tmp_path, options=[*options, f"load_from={finished / 'iter_8.pth'}"]) == 0
    before, after = (load(file)["state_dict"] for file in (finished / "iter_8.pth", tmp_path / "iter_4.pth"))
    assert [key for key in before if not torch.equal(before[key], after[key])] == []
    adapters = sum(value.numel() for key, value in after.items() if key not in before)
    assert f"Trained parameters: {adapters} of " in capsys.readouterr().out


def test_a_random_head_is_not_frozen(streets, finished, tmp_path):
    start = ["model.backbone.init_cfg.type=Pretrained", f"model.backbone.init_cfg.checkpoint={finished / 'iter_8.pth'}"]
    said = train(SEGMENTOR, streets, tmp_path, options=[*TUNED, *start, "model.tune.head=False"])
    assert "`model.tune.head=False` freezes the head" in said


def test_a_classifier_that_starts_afresh_is_not_frozen(streets, finished, tmp_path):
    weights = load(finished / "iter_8.pth")["state_dict"]
    fewer = {key: value[:-1] if ".conv_seg." in key else value for key, value in weights.items()}
    torch.save(dict(state_dict=fewer), tmp_path / "fewer.pth")
    options = [*TUNED, "model.tune.method=lora", "model.tune.head=False", f"load_from={tmp_path / 'fewer.pth'}"]
    assert "frozen classifier would stay random" in train(SEGMENTOR, streets, tmp_path / "work", options=options)


def test_a_run_with_nothing_to_train_names_the_setting(streets, finished, tmp_path):
    options = [*TUNED, "model.tune.head=False", f"load_from={finished / 'iter_8.pth'}"]
    assert "nothing would train. Check `model.tune`" in train(SEGMENTOR, streets, tmp_path, options=options)
