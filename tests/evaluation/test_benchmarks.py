import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from mmseg_tapadl.benchmarks.segmentation.base import Segmentation
from mmseg_tapadl.corruptions import corrupt
from mmseg_tapadl.datasets import read_photo
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, paired_interval, published_rows, read_result
from tests import layouts, segmentors

SOME = dict(corruptions=["impulse_noise", "frost"], severities=[1, 5])
FIXTURE = Path(__file__).parents[1] / "fixtures" / "results.json"


def score(folder, root, benchmark="cityscapes-c", steps=40, cfg=None, **options):
    model = segmentors.trained(19, steps)
    return evaluate(cfg or segmentors.config(), model, folder, benchmark, data_root=root, force=False, **options)


def mious(entry):
    return {name: scores["mIoU"] for name, scores in entry["sets"].items()}


@pytest.fixture(scope="module")
def some(tmp_path_factory, city):
    return score(tmp_path_factory.mktemp("some"), city, **SOME)


@pytest.fixture
def scored(monkeypatch):
    """The names of the sets that reach the model."""
    names, real = set(), Segmentation.score
    monkeypatch.setattr(Segmentation, "score", lambda self, *args: names.add(args[1]) or real(self, *args))
    return names


def test_the_papers_protocol(tmp_path, city, capsys):
    entry = score(tmp_path, city)
    sets = mious(entry)
    assert len(sets) == 73 and not entry["partial"] and entry["protocol"] == "paper"
    assert entry["corruptions"]["shot_noise"]["mIoU"] == pytest.approx(
        np.mean([sets[f"shot_noise/{n}"] for n in "123"])
    )
    assert entry["mIoU"] == pytest.approx(np.mean([row["mIoU"] for row in entry["corruptions"].values()]))
    assert entry["retention"] == pytest.approx(100 * entry["mIoU"] / sets["clean"]) and entry["retention"] < 95
    assert entry["intervals"]["mIoU"][0] < entry["mIoU"] < entry["intervals"]["mIoU"][1]
    drops = entry["class_drops"]
    assert set(drops) == set(layouts.CLASSES) and list(drops.values()) == sorted(drops.values(), reverse=True)
    assert len({row["image"] for row in entry["worst"]}) == 5
    assert entry["model"]["multiply_adds"] > entry["model"]["parameters"] > 0
    assert read_result(tmp_path) == {"cityscapes-c": entry}
    assert f"{entry['mIoU']:.2f}" in capsys.readouterr().out

    assert not entry["dataset"]["official"] and published_rows(entry) == []
    entry["dataset"]["official"] = True
    assert published_rows(entry)[-1]["mIoU"] == 69.7
    assert published_rows(dict(entry, partial=True)) == published_rows(dict(entry, protocol="severity-5")) == []


def test_a_selection_is_partial(tmp_path, city, some):
    assert some["partial"]
    assert score(tmp_path, city, "clean", max_images=4)["partial"]
    assert not score(tmp_path, city, "clean", max_images=5)["partial"]
    entry = score(tmp_path, city, protocol="imagenet-c", **SOME)
    assert (entry["mPC"], entry["rPC"]) == (some["mIoU"], some["retention"])


@pytest.mark.parametrize(
    "how", [dict(workers=2, batch_size=2), dict(batch_size=1), dict(corruptions=["frost", "impulse_noise"])]
)
def test_workers_batches_and_order_change_nothing(tmp_path, city, some, how):
    assert mious(score(tmp_path, city, **SOME | how)) == mious(some)


def test_photos_are_corrupted_before_the_resize(tmp_path, city):
    cfg = segmentors.config()
    cfg.test_dataloader.dataset.pipeline.insert(1, dict(type="Resize", scale=(24, 18)))  # too small to corrupt
    score(tmp_path, city, cfg=cfg, corruptions=["fog"], severities=[2], show_dir=tmp_path / "shown")
    name = "vala/vala_000000_000000_leftImg8bit.png"
    expected = corrupt(read_photo(city / "leftImg8bit/val" / name), name, "fog", 2)
    assert np.array_equal(read_photo(tmp_path / "shown/fog/2" / name)[:, :64], expected)


def test_an_interrupted_run_keeps_its_finished_sets(tmp_path, city, some, scored, monkeypatch):
    def stop_at_frost(self, model, name, items):
        if name == "frost/5":
            raise KeyboardInterrupt
        return real(self, model, name, items)

    real = Segmentation.score
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Segmentation, "score", stop_at_frost)
        score(tmp_path / "work", city, **SOME)
    damaged = next(tmp_path.rglob("impulse_noise-1.*"))
    damaged.write_bytes(damaged.read_bytes()[:200])
    scored.clear()
    moved = shutil.move(tmp_path / "work", tmp_path / "moved"), shutil.copytree(city, tmp_path / "data")
    assert mious(score(*moved, **SOME)) == mious(some)
    assert scored == {"impulse_noise/1", "frost/1", "frost/5"}


def test_other_weights_settings_and_data_are_never_mixed_in(tmp_path, scored):
    root = layouts.cityscapes(tmp_path / "data", dict(val=2))

    def rescored(**changes):
        scored.clear()
        score(tmp_path, root, corruptions=["frost"], severities=[1], **changes)
        return set(scored)

    both, sliding = {"clean", "frost/1"}, segmentors.config()
    sliding.model.test_cfg = dict(mode="slide", crop_size=(32, 32), stride=(32, 32))
    assert rescored() == both and not rescored()
    assert rescored(seed=1) == rescored(channel_order="rgb") == {"frost/1"}
    for change in (dict(steps=10), dict(cfg=sliding), dict(max_images=1), dict(tta=True), dict(amp=True)):
        assert rescored(**change) == both
    layouts.save(np.full(layouts.SIZE, 7, np.uint8), next(root.glob("gtFine/val/*/*")))
    assert rescored() == both


def test_one_file_collects_the_benchmarks_of_one_set_of_weights(tmp_path, city, adverse):
    first = dict(clean=score(tmp_path, city, "clean"), acdc=score(tmp_path, adverse, "acdc"))
    assert read_result(tmp_path) == first
    second = score(tmp_path, city, "clean", steps=10)
    assert read_result(tmp_path) == dict(clean=second)
    assert read_result(next(tmp_path.glob("results.*.json"))) == first


def test_acdc_pooled_and_mean(tmp_path, adverse):
    entry = score(tmp_path, adverse, "acdc")
    assert [scores["images"] for scores in entry["sets"].values()] == [1, 3, 1, 2]
    assert entry["mean_mIoU"] == pytest.approx(np.mean(list(entry["conditions"].values())))
    assert abs(entry["mIoU"] - entry["mean_mIoU"]) > 0.01
    cfg = segmentors.config()
    cfg.test_dataloader.dataset.type = "ACDCFolders"
    as_one_set = score(tmp_path, adverse, "corruptions", cfg=cfg, corruptions=["fog"], severities=[1])
    assert entry["mIoU"] == as_one_set["clean_mIoU"]


def test_a_score_of_one_image_has_no_interval(tmp_path, city, adverse):
    strong, weak = (score(tmp_path / str(steps), adverse, "acdc", steps) for steps in (40, 10))
    difference, low, high = paired_interval(strong, weak, "fog")
    assert difference == strong["conditions"]["fog"] - weak["conditions"]["fog"] and np.isnan([low, high]).all()
    assert strong["intervals"]["fog"] == [None, None] and np.isfinite(paired_interval(strong, weak, "night")).all()
    one = score(tmp_path, city, "clean", max_images=1)
    assert one["intervals"]["mIoU"] == [None, None]
    earlier = read_result(FIXTURE)["acdc"]
    assert np.isnan(paired_interval(earlier, earlier, "fog")[1:]).all()


def test_an_acdc_config_also_scores_cityscapes(tmp_path, city, adverse, some):
    cfg = segmentors.config()
    cfg.test_dataloader.dataset.update(type="ACDCFolders", data_root=str(adverse), conditions=["night"])
    assert score(tmp_path, city, "clean", cfg=cfg)["mIoU"] == some["clean_mIoU"]
    night = score(tmp_path, None, None, cfg=cfg)
    assert list(night["conditions"]) == ["night"] and night["partial"]


def test_own_folders(tmp_path):
    root, cfg = layouts.plain(tmp_path / "data"), segmentors.config(5)
    entry = evaluate(cfg, segmentors.trained(5), tmp_path, "cityscapes-c", data_root=root, **SOME)
    assert tuple(entry["IoU"]) == layouts.CLASSES and entry["clean_mIoU"] > 50
    assert "Cityscapes" not in entry["title"]
    with pytest.raises(InputError, match=r"19 classes, and .* names 5"):
        score(tmp_path, root, cfg=cfg)


def test_two_models_compare(tmp_path, city, some):
    weak = score(tmp_path / "weak", city, steps=10, **SOME)
    difference, low, high = paired_interval(some, weak)
    assert difference == some["mIoU"] - weak["mIoU"] and 0 < low < difference < high
    assert paired_interval(some, some, "frost") == (0, 0, 0)

    entry = score(tmp_path, city, reference=tmp_path / "weak", **SOME)
    sums = [{name: sum(100 - mious(e)[f"{name}/{n}"] for n in "15") for name in e["corruptions"]} for e in (some, weak)]
    assert entry["CD"] == pytest.approx(np.mean([100 * sums[0][name] / sums[1][name] for name in sums[0]]))
    with pytest.raises(InputError, match="differ in their seed"):
        score(tmp_path, city, reference=tmp_path / "weak", seed=1, **SOME)
    with pytest.raises(InputError, match="different images"):
        paired_interval(some, score(tmp_path, city, max_images=2, **SOME))


def test_calibration_error_of_a_constant_model(tmp_path, city):
    model = segmentors.trained()
    model.decode_head.conv_seg.weight.data.zero_()
    model.decode_head.conv_seg.bias.data = torch.tensor([0.82] + [0.01] * 18).log()
    entry = evaluate(segmentors.config(), model, tmp_path, data_root=city)
    assert entry["ECE"] == pytest.approx(82 - entry["aAcc"], abs=1e-4)  # the scenes' cells are multiples of 4 wide


def test_an_option_is_never_silently_ignored(tmp_path, city):
    with pytest.raises(InputError, match="--corruptions does not apply"):
        score(tmp_path, city, "clean", **SOME)


def test_a_result_of_format_1_opens_and_its_keys_are_still_written(tmp_path, city, adverse, some):
    def keys(entry):
        parts = [entry[name] for name in ("dataset", "model", "settings")]
        return [set(part) for part in (entry, *parts, entry["worst"][0], next(iter(entry["sets"].values())))]

    result = read_result(FIXTURE)
    today = [score(tmp_path, city, "clean"), some, score(tmp_path, adverse, "acdc")]
    for old, new in zip(result.values(), today, strict=True):
        assert all(then <= now for then, now in zip(keys(old), keys(new), strict=True))
    assert list(result) == ["clean", "cityscapes-c", "acdc"]
    assert result["cityscapes-c"]["clean_mIoU"] == result["clean"]["mIoU"]
    assert paired_interval(result["acdc"], result["acdc"]) == (0, 0, 0)


@pytest.mark.parametrize(
    "text, message",
    [
        ('{"version": 1, "clean"', "is damaged"),
        ('{"version": 4}', "Upgrade"),
        ("[]", "is damaged"),
        ('{"version": 1, "clean": {}}', "is damaged"),
        ('{"version": 3}', "no entry"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(InputError, match=rf"results\.json.*{message}"):
        read_result(tmp_path)
