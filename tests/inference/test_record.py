"""The record that every form of a model carries."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import mmseg_tapadl as mt
from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from tests import layouts
from tests.engine import runs

FORMAT_2 = runs.ROOT / "tests/fixtures/run_v2"
TRAIN, VAL = ([str(path) for path in sorted(FORMAT_2.glob(f"data/images/{split}/*"))] for split in ("train", "val"))


def train(folder, *flags, options=(), config=FORMAT_2 / "tiny.py", data=FORMAT_2 / "data"):
    with runs.on_cpu():
        return runs.train(config, data, folder, *flags, options=options)


def edited(path, *lines):
    path.write_text("\n".join([(FORMAT_2 / "tiny.py").read_text(), *lines, ""]))
    return path


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """A run in a folder that names its user, with exports of its best checkpoint."""
    home = tmp_path_factory.mktemp("alice")
    data = shutil.copytree(FORMAT_2 / "data", home / "data")
    (home / "classes.txt").write_text("dark\nbright\n")
    own = [
        f"notes = dict(author='alice', folder={str(home)!r})",
        "visualizer = dict(type='Visualizer', vis_backends=[dict(type='LocalVisBackend')], save_dir=notes['folder'])",
        f"train_dataloader['dataset']['metainfo'] = dict(classes={str(home / 'classes.txt')!r})",
    ]
    assert train(home / "work", config=edited(home / "my.py", *own), data=data) == 0
    (best,) = home.glob("work/best_*")
    main(["export", str(best), str(home / "m.safetensors")])
    main(["export", str(best), str(home / "m.onnx"), "--size", "16", "16"])
    return dict(checkpoint=best, safetensors=home / "m.safetensors", onnx=home / "m.onnx")


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FORMAT_2 / "work", tmp_path / "work")


@pytest.mark.parametrize("form", ["checkpoint", "safetensors", "onnx"])
class TestEveryForm:
    def test_refuses_other_classes_and_settings(self, forms, form):
        for options, message in (
            ({"val_dataloader.dataset.metainfo.classes": ["bright", "dark"]}, "'dark' as class 0"),
            ({"model.standardise": True}, "`model.standardise` was unset"),
            ({"model.data_preprocessor.mean": [0, 0, 0]}, "`model.data_preprocessor.mean` was"),
        ):
            with pytest.raises(InputError, match=message):
                mt.load(FORMAT_2 / "tiny.py", forms[form], options=options)
            mt.load(FORMAT_2 / "tiny.py", forms[form], options=options, accept_changes=True)

    def test_knows_its_images_and_its_run_without_a_config(self, forms, form):
        model = mt.load(forms[form])
        assert model.seen(TRAIN + VAL) == dict(labelled=TRAIN, selection=VAL)
        assert model.trained == mt.load(forms["checkpoint"]).trained and model.trained["seed"] == 3

    def test_gives_away_no_folder_and_no_name(self, forms, form):
        assert b"alice" not in forms[form].read_bytes()


def test_masks_know_the_roles_of_their_images_even_as_a_copy(forms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["predict", str(forms["checkpoint"]), str(FORMAT_2 / "data/images"), "--out", "out"])
    shutil.copytree("out/masks", "copy")
    for masks in "out", "copy":
        data = dict(config=FORMAT_2 / "tiny.py", data_root=FORMAT_2 / "data", quiet=True)
        trained, chosen = (mt.score(masks, split=split, **data)["training"] for split in ("train", "val"))
        assert (trained["labelled_photos"], trained["chose_checkpoint"]) == (len(TRAIN), False)
        assert (chosen["labelled_photos"], chosen["chose_checkpoint"]) == (0, True)


def test_a_run_without_its_paths_resumes_and_tells_two_paths_apart(forms, tmp_path):
    home = forms["onnx"].parent
    assert "alice" not in (home / "work/training.json").read_text()
    shutil.copy(home / "work/iter_2.pth", tmp_path)
    other = f"train_dataloader.dataset.metainfo.classes={shutil.copy(home / 'classes.txt', tmp_path)}"
    assert "belongs to another run" in train(tmp_path, "--resume", config=home / "my.py", options=[other])
    assert train(tmp_path, "--resume", config=home / "my.py") == 0
    resumed, whole = (runs.load(folder / "iter_4.pth")["state_dict"] for folder in (tmp_path, home / "work"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_a_model_is_the_same_however_it_is_named(forms):
    first, *others = (
        mt.load(*words).identity()
        for words in ([forms["checkpoint"]], [FORMAT_2 / "tiny.py", forms["checkpoint"]], [forms["safetensors"]])
    )
    assert others == [first, first]
    sliding = {"model.test_cfg": dict(mode="slide", crop_size=(8, 8), stride=(8, 8))}
    assert mt.load(forms["checkpoint"], options=sliding).identity() != first


@pytest.mark.parametrize("setting", ["load_from", "model.init_cfg", "model.backbone.init_cfg"])
def test_images_pass_to_a_run_that_starts_from_the_model(setting, forms, tmp_path):
    content = runs.load(forms["checkpoint"])
    content["meta"]["training"]["unlabelled"] = dict(photos=[mt.description.short_hash(VAL[0])])
    torch.save(content, start := tmp_path / "start.pth")
    options = [f"{setting}.type=Pretrained", f"{setting}.checkpoint={start}"]
    options = ["train_cfg.max_iters=1", *([f"load_from={start}"] if setting == "load_from" else options)]
    assert "trained on 1 of the validation images as unlabelled data" in train(tmp_path / "no", options=options)
    assert train(tmp_path / "yes", options=[*options, "allow_test_photos=True"]) == 0
    assert mt.load(tmp_path / "yes").seen(VAL) == dict(selection=VAL, unlabelled=VAL[:1])
    with pytest.raises(InputError, match="as unlabelled data"):
        mt.score(tmp_path / "yes", data_root=FORMAT_2 / "data", work_dir=tmp_path, quiet=True)


def test_a_users_own_variables_may_not_change_before_resuming(tmp_path):
    def resume(*lines, options=()):
        return train(tmp_path / "work", "--resume", config=edited(tmp_path / "my.py", *lines), options=options)

    hook = "custom_hooks = [dict(type='EmptyCacheHook')]"
    assert resume(hook, "my = dict(alpha=1)", "mode = 'a'", "steps = [1, 2]") == 0
    assert "`my.alpha` was 1 and is now 2" in resume(hook, "my = dict(alpha=2)", "mode = 'a'", "steps = [1, 2]")
    assert "`mode` was" in resume(hook, "my = dict(alpha=1)", "mode = 'b'", "steps = [1, 2]")
    assert "`steps` was [1, 2] and is now unset" in resume(hook, "my = dict(alpha=1)", "mode = 'a'")
    harmless = ["out_dir = 'elsewhere'", "val_dataloader['batch_size'] = 2"]
    assert resume(hook, "my = dict(alpha=1)", "mode = 'a'", "steps = [1, 2]", *harmless) == 0


def test_a_model_knows_its_held_out_images_without_the_file_that_lists_them(tmp_path):
    for number in range(10):
        image, label = layouts.scene(f"scene {number}", (16, 16))
        layouts.save(image, tmp_path / f"export/images/{number}.png")
        layouts.save((label > 1).astype(np.uint8), tmp_path / f"export/masks/{number}.png")
    main(["init", str(tmp_path / "export"), "--out", str(tmp_path / "init.py"), "--model", "nano"])
    (listed,) = tmp_path.glob("*.holdout.json")
    config = edited(
        tmp_path / "my.py",
        f"own = dict(type='Exported', format='masks', holdout_file={str(listed)!r})",
        "train_dataloader['dataset'].update(own)",
        "val_dataloader['dataset'].update(own)",
    )
    assert train(tmp_path / "work", config=config, data=tmp_path / "export") == 0
    main(["export", str(config), str(tmp_path / "work"), str(tmp_path / "m.safetensors")])
    settings = dict(data_root=tmp_path / "export", work_dir=tmp_path / "scores", quiet=True)
    expected = mt.score(tmp_path / "work", config=config, **settings)["photos"]["image"]
    listed.unlink()
    for model in ("work", "m.safetensors"):
        assert mt.score(tmp_path / model, **settings)["photos"]["image"] == expected
    assert 0 < len(expected) < 5


def test_a_class_or_condition_may_be_called_type(forms, tmp_path):
    content = runs.load(forms["checkpoint"])
    dataset = content["meta"]["plain_config"]["val_dataloader"]["dataset"]
    dataset.update(conditions=dict(type="val0*", sampler="val1*"), metainfo=dict(classes=["type", "bright"]))
    content["meta"]["dataset_meta"]["classes"] = ["type", "bright"]
    torch.save(content, tmp_path / "a.pth")
    entry = mt.score(tmp_path / "a.pth", data_root=FORMAT_2 / "data", work_dir=tmp_path, quiet=True)
    assert (list(entry["IoU"]), sorted(entry["conditions"])) == (["type", "bright"], ["sampler", "type"])


def test_a_temperature_follows_the_weights_within_a_training_folder(old, forms, capsys):
    assert mt.load(old / "best_mIoU_iter_2.pth").temperature == 11.0143
    shutil.copy(forms["checkpoint"].with_name("iter_4.pth"), old)
    main(["export", str(old), str(old / "m.safetensors")])
    assert "iter_2.pth.calibration.json was fitted for other weights" in capsys.readouterr().err
    assert mt.load(FORMAT_2 / "tiny.py", old / "m.safetensors").temperature == 1


def test_a_run_of_format_2_resumes(old):
    assert json.loads((old / "training.json").read_text())["version"] == 1
    assert mt.engine.recorded_training(old)["step"] == 2
    assert train(old, "--resume") == 0
    weights = runs.load(old / "iter_4.pth")["state_dict"]["decode_head.conv_seg.weight"].flatten()
    # What 400f150 reaches on torch 2.14 and on torch 2.6, whose dropout draws other numbers from one seed.
    reached = [[-0.0799235, -0.1153018, -0.0882742], [-0.0684598, -0.1198439, -0.0911071]]
    assert weights[:3].tolist() in [pytest.approx(each, abs=1e-4) for each in reached]
    assert mt.load(old).seen(TRAIN) == dict(labelled=TRAIN)


@pytest.mark.parametrize("file", ["work/best_mIoU_iter_2.pth", "model.safetensors", "model.onnx"])
def test_files_of_format_2_give_the_probabilities_that_they_gave(file, tmp_path):
    model = mt.load(FORMAT_2 / "tiny.py", FORMAT_2 / file)
    assert model.probabilities(VAL[0])[1, 0, 0] == pytest.approx(0.5112673, abs=1e-5)
    seen = dict(calibration=VAL, **(dict(selection=VAL) if "best" in file else {}))
    assert model.seen(TRAIN + VAL) == seen
    if Path(file).suffix != ".onnx":
        main(["export", str(FORMAT_2 / "tiny.py"), str(FORMAT_2 / file), str(tmp_path / "new.safetensors")])
        again = mt.load(tmp_path / "new.safetensors")
        assert again.seen(TRAIN + VAL) == seen
        assert np.array_equal(again.probabilities(VAL[0]), model.probabilities(VAL[0]))


def test_an_edited_function_is_another_model(tmp_path):
    def identity(body):
        (tmp_path / "own.py").write_text(f"import torch, mmseg_tapadl as mt\ndef build(): return {body}\n")
        return mt.load(f"{tmp_path}/own.py:build").identity()

    first, second = (f"mt.Predictor(torch.nn.LeakyReLU({slope}), 3)" for slope in (0.1, 0.25))
    assert identity(first) == identity(first) != identity(second)
