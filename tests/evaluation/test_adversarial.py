import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import mmseg_tapadl as mt
from mmseg_tapadl.benchmarks.iou import mean_iou
from mmseg_tapadl.benchmarks.segmentation.adversarial import Adversarial, worst_case
from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, paired_interval, read_result
from tests import segmentors

SMALL = dict(radii=[0, 12], steps=3, max_images=3)
FLAGS = ["--benchmark", "adversarial", "--radii", "0", "12", "--steps", "3", "--max-images", "3"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return segmentors.files(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def attacked(model, city, tmp_path_factory):
    return evaluate(*model, tmp_path_factory.mktemp("work"), "adversarial", data_root=city, **SMALL)


def test_a_radius_of_0_is_clean_and_the_worst_case_is_worst(attacked, model, city, tmp_path):
    clean = evaluate(*model, tmp_path, data_root=city, max_images=3)["mIoU"]
    none, some = attacked["radii"].values()
    assert (
        none["attacks"] == dict(pgd=clean, segpgd=clean, cospgd=clean)
        and none["mIoU"] == attacked["clean_mIoU"] == clean
    )
    assert some["mIoU"] <= min(some["attacks"].values()) <= max(some["attacks"].values()) < clean - 5
    assert attacked["mIoU"] == pytest.approx((clean + some["mIoU"]) / 2) and attacked["partial"]
    assert attacked["sets"]["pgd/12"]["ECE"] != attacked["sets"]["clean"]["ECE"]


def test_a_killed_run_loses_one_image_and_ends_at_the_same_score(attacked, model, city, tmp_path, monkeypatch, capsys):
    calls, real = [], Adversarial.score

    def score(*arguments):
        calls.append(arguments[2])
        if len(calls) == 15:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Adversarial, "score", score)
    with pytest.raises(KeyboardInterrupt):
        evaluate(*model, tmp_path, "adversarial", data_root=city, **SMALL)
    assert "This will take about" in capsys.readouterr().err
    resumed = evaluate(*model, tmp_path, "adversarial", data_root=city, **SMALL)
    assert len(calls) == 7 * 3 + 1 and not list(tmp_path.rglob("*.items"))
    assert all(resumed[key] == attacked[key] for key in ("radii", "sets", "resamples", "reliability"))


def test_two_processes_give_the_same_score_and_another_seed_is_not_compared(attacked, model, city, tmp_path):
    script = [Path(__file__).parents[2] / "tools/dist_test.sh", *model, "2", *FLAGS, "--data-root", city]
    environment = dict(os.environ, PYTHON=sys.executable, CUDA_VISIBLE_DEVICES="")
    subprocess.run([*script, "--work-dir", tmp_path], env=environment, capture_output=True, timeout=600, check=True)
    assert read_result(tmp_path)["adversarial"]["sets"] == attacked["sets"]
    other = evaluate(*model, tmp_path, "adversarial", data_root=city, seed=1, **SMALL)
    assert other["radii"]["12"] != attacked["radii"]["12"]
    with pytest.raises(InputError, match="seed"):
        paired_interval(other, attacked)


def test_the_named_protocols_and_their_report(model, city, tmp_path):
    options = dict(data_root=city, max_images=2, quiet=True)
    for norm, radius in dict(linf="8", l2="64").items():
        entry = evaluate(*model, tmp_path, "adversarial", protocol="semsegbench", norm=norm, **options)
        assert entry["headline"][0] == "ReM" and entry["ReM"] == min(entry["radii"][radius]["attacks"].values())
        assert entry["settings"]["attack"]["steps"] == dict(pgd=20, segpgd=20, cospgd=20)
    entry = evaluate(*model, tmp_path, "adversarial", protocol="sea", steps=10, **options)
    assert list(entry["radii"]["8"]["attacks"]) == ["sea-masked", "sea-balanced", "sea-js"]
    assert entry["mIoU"] < entry["clean_mIoU"] and len(read_result(tmp_path)) == 3
    main(["report", str(tmp_path), "--out", str(tmp_path / "page.html")])
    page = (tmp_path / "page.html").read_text()
    assert page.count("<h3>Radius curves</h3>") == page.count("<h3>Reliability</h3>") == 3 and "sea-js" in page


def test_the_worst_case_of_a_few_images_is_the_best_of_all_choices():
    rng = np.random.default_rng(0)
    labelled = np.broadcast_to(rng.integers(50, 100, (4, 3)), (3, 4, 3))
    right = rng.integers(0, 50, (3, 4, 3))
    counts = np.stack([right, labelled, right + np.roll(labelled - right, 1, -1)], 2)
    scores = {choice: mean_iou(counts[choice, range(4)].sum(0)) for choice in product(range(3), repeat=4)}
    assert tuple(worst_case(counts)) == min(scores, key=scores.get)


def test_a_model_without_a_gradient_gets_no_score(model, city, tmp_path):
    main(["export", *model, str(tmp_path / "model.onnx")])
    main(["predict", *model, str(city / "leftImg8bit/val"), "--out", str(tmp_path / "masks")])
    for source, message in ((tmp_path / "model.onnx", "no gradient"), (tmp_path / "masks", "folder of masks")):
        with pytest.raises(InputError, match=message):
            mt.score(source, "adversarial", data_root=city, work_dir=tmp_path / "work")
    with pytest.raises(InputError, match="without logits"):
        evaluate(model[0], segmentors.BlueChannel(), tmp_path / "work", "adversarial", data_root=city)
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(tta=True), "--tta does not apply"),
        (dict(protocol="paper"), "curve, semsegbench, sea"),
        (dict(protocol="sea", norm="l2"), "linf"),
        (dict(radii=[-1]), "grey levels"),
        (dict(radii=[8 / 255]), "write 8 for"),
        (dict(attacks=["fgsm"]), "pgd, segpgd"),
    ],
)
def test_a_mistake_is_named(model, city, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(*model, tmp_path, "adversarial", data_root=city, **options)
