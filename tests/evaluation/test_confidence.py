"""The confidence metrics against scikit-learn's, and the temperature from `calibrate` to every use of a model."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy.optimize import minimize_scalar
from sklearn import metrics
from sklearn.calibration import calibration_curve

import mmseg_tapadl as mt
from mmseg_tapadl.benchmarks.caveats import caveats
from mmseg_tapadl.benchmarks.confidence import RANKING, confidence_histogram, ranking
from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, read_result
from tests import layouts, segmentors


def expected(confidence, right):
    """In percent."""
    wrongly, rightly, _ = metrics.roc_curve(right, confidence, drop_intermediate=False)
    accuracy, mean = calibration_curve(right, confidence, n_bins=15)
    counts = np.histogram(confidence, 15, (0, 1))[0]
    values = dict(
        ECE=np.average(np.abs(accuracy - mean), weights=counts[counts > 0]),
        AUROC=metrics.roc_auc_score(right, confidence),
        FPR95=wrongly[rightly >= 0.95][0],
        AUPR_success=metrics.average_precision_score(right, confidence),
        AUPR_error=metrics.average_precision_score(~right, -confidence),
    )
    return {name: 100 * value for name, value in values.items()}


@pytest.mark.parametrize("digits", [1, 7])  # many ties, and hardly any
def test_the_histograms_give_scikit_learns_metrics(digits):
    rng = np.random.default_rng(0)
    confidence = rng.beta(5, 1, 50000).round(digits).astype(np.float32)
    right = rng.random(50000) < confidence**2
    levels = sum(confidence_histogram(confidence[part::3], right[part::3]) for part in range(3))
    assert ranking(levels) == pytest.approx({key: expected(confidence, right)[key] for key in RANKING}, abs=0.1)


def test_without_a_wrong_pixel_there_is_no_ranking():
    assert np.isnan(list(ranking(confidence_histogram(np.array([0.5, 1.0]), np.array([True, True]))).values())).all()


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A poorly trained one, in a current folder with its data."""
    monkeypatch.chdir(tmp_path)
    layouts.cityscapes(Path("data/cityscapes"))
    return segmentors.files(tmp_path, steps=12)


def judged(model, split):
    """The probabilities and labels of the pixels whose confidence is scored."""
    photos = sorted(Path("data/cityscapes/leftImg8bit", split).rglob("*.png"))
    names = (f"{split}/{photo.parent.name}/{photo.stem.removesuffix('_leftImg8bit')}" for photo in photos)
    labels = np.stack([layouts.TRAIN_IDS[layouts.scene(name)[1]] for name in names])[:, ::4, ::4]
    probabilities = np.stack([model.probabilities(photo).transpose(1, 2, 0) for photo in photos])[:, ::4, ::4]
    return probabilities[labels != 255].astype(np.float64), labels[labels != 255]


def test_a_temperature_is_fitted_saved_and_scored(model, capsys):
    stored, before = Path(model[1]).read_bytes(), evaluate(*model, "work")
    probabilities, labels = judged(mt.load(*model), "train")
    logits, labels = torch.from_numpy(probabilities).log(), torch.from_numpy(labels).long()
    best = minimize_scalar(lambda t: torch.nn.functional.cross_entropy(logits / t, labels).item(), bounds=(0.1, 10)).x
    for _ in range(2):  # the second starts from the model's own logits too
        main(["calibrate", *model, "--split", "train"])
        assert mt.load(*model).temperature == pytest.approx(best, rel=1e-3) != 1
    assert Path(model[1]).read_bytes() == stored and not list(Path().glob(".mmseg-tapadl/**/*.npz"))

    after = evaluate(*model, "work")
    probabilities, labels = judged(mt.load(*model), "val")
    reference = expected(probabilities.max(1), probabilities.argmax(1) == labels)
    assert {key: after[key] for key in reference} == pytest.approx(reference, abs=0.1)
    assert after["ECE"] != before["ECE"] and after["confusion"] == before["confusion"]
    assert len(read_result("work")) == 2 and not any("temperature" in each for each in caveats(after))
    assert sum(after["reliability"]["share"]) == pytest.approx(100)
    capsys.readouterr()
    evaluate(*model, "work", split="train", max_images=3)
    assert "The temperature was fitted on 3 of these images" in capsys.readouterr().out
    main(["test", *model, "--temperature", "1", "--work-dir", "none"])
    assert read_result("none")["clean"]["ECE"] == before["ECE"]


def test_predictions_and_exports_carry_the_temperature(model):
    photo = next(Path("data/cityscapes/leftImg8bit/val").rglob("*.png"))
    main(["predict", *model, str(photo), "--out", "masks", "--confidence"])
    fitted = mt.calibrate(model[1], config=model[0])
    found = fitted.predict(photo)
    main(["predict", *model, str(photo), "--out", "masks", "--confidence", "--overwrite"])
    assert np.array_equal(Image.open(f"masks/confidence/{photo.name}"), (255 * found.confidence).round())
    for name in "away/model.onnx", "away/model.safetensors":
        main(["export", *model, name])
        np.testing.assert_allclose(mt.load(model[0], name).predict(photo).confidence, found.confidence, atol=1e-5)
        assert evaluate(model[0], name, "work")["training"]["calibration_photos"] == 5
    main(["export", *model, "away/mask.onnx", "--output", "mask"])
    assert not evaluate(model[0], "away/mask.onnx", "of_masks")["training"]["calibration_photos"]  # it has no ECE
    levels = found.photo[None, ..., ::-1].transpose(0, 3, 1, 2).astype(np.float32)
    (logits,) = onnxruntime.InferenceSession("away/model.onnx").run(None, dict(image=levels))
    np.testing.assert_allclose(logits, fitted(torch.from_numpy(levels).flip(1) / 255).detach(), atol=1e-4)


def test_a_temperature_belongs_to_its_weights(model, capsys):
    assert mt.calibrate(mt.load(*model)).temperature != 1 == mt.load(*model).temperature  # one in memory is not saved
    main(["calibrate", *model])
    segmentors.files(Path(), steps=40)
    assert mt.load(*model).temperature == 1 and "for other weights" in capsys.readouterr().err
    saved = Path(f"{model[1]}.calibration.json")
    saved.write_text(json.dumps(dict(json.loads(saved.read_text()), version=2)))
    with pytest.raises(InputError, match="Upgrade"):
        mt.load(*model)


def test_a_fit_on_other_images_is_replaced_only_when_asked(model):
    first = mt.calibrate(model[1], config=model[0], max_images=1).temperature
    with pytest.raises(SystemExit, match=r"fitted on other images.*--overwrite"):
        main(["calibrate", *model, "--max-images", "2"])
    assert mt.load(*model).temperature == first
    main(["calibrate", *model, "--max-images", "2", "--overwrite"])
    assert mt.load(*model).temperature != first


def test_averaged_views_have_a_temperature_of_their_own(model):
    plain = mt.calibrate(model[1], config=model[0], max_images=1).temperature
    assert evaluate(*model, "work", tta=True, max_images=1)["model"]["temperature"] == 1
    main(["calibrate", *model, "--tta", "--max-images", "1"])
    assert mt.load(*model).temperature == plain != mt.load(*model, tta=True).temperature != 1


def test_a_model_without_probabilities_is_refused(model):
    main(["predict", *model, "data/cityscapes/leftImg8bit/val", "--out", "masks"])
    with pytest.raises(InputError, match="no probabilities"):
        mt.calibrate("masks")
    with pytest.raises(InputError, match="above 0"):
        mt.load(*model, temperature=0)
