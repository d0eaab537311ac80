"""What `test` takes from a checkpoint that `train` wrote."""

import shutil

import pytest

import mmseg_tapadl as mt
from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import read_result
from tests import layouts
from tests.engine import runs


@pytest.fixture(scope="module")
def trained(tmp_path_factory, city):
    work = tmp_path_factory.mktemp("trained")
    options = ["train_cfg.max_iters=4", "ema.momentum=0.1"]
    assert runs.train(runs.SEGMENTOR, city, work, options=options) == 0
    return work


@pytest.fixture
def score(tmp_path, city):
    def score(*arguments):
        main(["test", "--data-root", str(city), "--work-dir", str(tmp_path), "--key", "key", *map(str, arguments)])
        return read_result(tmp_path)["key"]

    return score


def test_a_training_folder_is_enough(trained, score, city):
    main(["test", str(trained), "--data-root", str(city)])
    alone, whole = read_result(trained)["clean"], score(runs.SEGMENTOR, trained / "iter_4.pth")
    assert alone["confusion"] == whole["confusion"] and alone["training"]["folder"] == "."
    assert (alone["training"]["total_batch"], alone["training"]["seed"]) == (2, 3)
    photo = layouts.scene("street")[0]
    assert (mt.load(trained).segment(photo) == mt.load(runs.SEGMENTOR, trained).segment(photo)).all()


def test_the_result_names_its_weights(trained, score):
    plain, averaged = score(trained), score(trained, "--weights", "averaged")
    assert [entry["model"]["weight_set"] for entry in (plain, averaged)] == ["plain", "averaged"]
    assert plain["ECE"] != averaged["ECE"] and averaged["mIoU"] == pytest.approx(runs.scalars(trained)[-1]["mIoU"])


def test_a_score_on_the_photos_that_chose_the_checkpoint_is_marked(trained, score, tmp_path, capsys):
    def marked(*arguments):
        score(*arguments)
        return "chose this checkpoint" in capsys.readouterr().out

    (best,) = trained.glob("best_*")
    assert marked(best) and marked(
        best, "--benchmark=corruptions", "--corruptions=fog", "--severities=1", "--max-images=1"
    )
    other = layouts.cityscapes(tmp_path / "other", dict(val=2), size=(40, 40))
    assert not (marked(best, "--split", "train") or marked(best, "--data-root", other) or marked(trained))


def test_a_score_on_images_that_were_trained_on_with_labels_is_marked(trained, score, city, tmp_path, capsys):
    other = layouts.cityscapes(tmp_path / "other", dict(val=3))
    shutil.copy(next(city.glob("leftImg8bit/train/*/*")), next(other.glob("leftImg8bit/val/*/*")))
    score(trained)
    assert "was trained on" not in capsys.readouterr().out
    score(trained, "--data-root", other)
    assert "trained on 1 of these images with their labels" in capsys.readouterr().out

    start = dict(init_cfg=dict(type="Pretrained", checkpoint=str(trained / "iter_4.pth")))
    (tmp_path / "next.py").write_text(f"_base_ = [{str(runs.SEGMENTOR)!r}]\nmodel = {start}")
    fresh = layouts.cityscapes(tmp_path / "fresh", dict(train=2, val=1), size=(40, 40))
    assert runs.train(tmp_path / "next.py", fresh, tmp_path / "next", options=["train_cfg.max_iters=1"]) == 0
    score(tmp_path / "next", "--data-root", other)
    assert "trained on 1 of these images with their labels" in capsys.readouterr().out


@pytest.mark.parametrize(
    "option, message",
    [
        ("model.data_preprocessor.mean=[0,0,0]", "mean"),
        (f"val_dataloader.dataset.metainfo.classes=[{','.join('abcdefghijklmnopqrs')}]", "'road' as class 0"),
    ],
)
def test_other_settings_than_in_training_are_refused(trained, score, option, message):
    with pytest.raises(SystemExit, match=f"{message}.*--accept-changes"):
        score(runs.SEGMENTOR, trained, "--cfg-options", option)


def test_other_settings_can_be_asked_for(trained, score):
    changed = score(trained, "--accept-changes", "--cfg-options", "model.data_preprocessor.mean=[0,0,0]")
    assert changed["ECE"] != score(trained)["ECE"]
