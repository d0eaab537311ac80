import numpy as np
import pytest

from mmseg_tapadl.benchmarks.caveats import caveats
from mmseg_tapadl.benchmarks.segmentation.low_light import darken
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate
from mmseg_tapadl.evaluation.report import write_report
from tests import segmentors


def linear(image):
    values = image / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def test_each_severity_halves_the_light_shown_and_has_the_noise_of_its_photons():
    grey = np.full((128, 128, 3), 200, np.uint8)
    for severity in range(1, 6):
        green = np.array([linear(darken(grey, severity, seed)[..., 1]) for seed in range(30)])
        assert np.exp(np.log(green.mean((1, 2))).mean()) == pytest.approx(linear(200) / 2**severity, rel=0.15)
        electrons = linear(200) * 16000 / 4**severity
        noise = (green.std((1, 2)) / green.mean((1, 2))).mean()
        assert noise == pytest.approx(np.sqrt(electrons + 4) / electrons, rel=0.1)
    assert np.array_equal(darken(grey, 3, 0), darken(grey, 3, 0))


def test_the_score_is_the_mean_over_the_severities_and_continues_from_finished_ones(city, tmp_path, monkeypatch):
    files = segmentors.files(tmp_path)
    part = evaluate(*files, tmp_path, "low-light", data_root=city, severities=[1, 2], quiet=True)
    darkened = set()
    monkeypatch.setattr(
        "mmseg_tapadl.benchmarks.segmentation.low_light.LowLight.score",
        lambda self, model, name, items: darkened.add(name) or super(type(self), self).score(model, name, items),
        raising=False,
    )
    entry = evaluate(*files, tmp_path, "low-light", data_root=city, quiet=True)
    scores = [entry["sets"][f"low_light/{severity}"]["mIoU"] for severity in range(1, 6)]
    assert darkened == {"low_light/3", "low_light/4", "low_light/5"}
    assert part["partial"] and not entry["partial"] and part["mIoU"] == pytest.approx(np.mean(scores[:2]))
    assert entry["mIoU"] == pytest.approx(np.mean(scores)) and entry["clean_mIoU"] > scores[0] > scores[-1]
    assert entry["retention"] == pytest.approx(100 * entry["mIoU"] / entry["clean_mIoU"])
    assert any("not unseen: digital." in each for each in caveats(entry | dict(training=dict(resembles=["digital"]))))
    assert "low-light mIoU" in write_report([tmp_path], tmp_path / "report.html")[0].columns
    with pytest.raises(InputError, match="from 1 to 5"):
        evaluate(*files, tmp_path, "low-light", data_root=city, severities=[6])
