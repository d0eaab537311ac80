import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmseg_tapadl import corruptions, plotting
from mmseg_tapadl.analysis.attention import pictures
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.evaluation.report import write_report
from mmseg_tapadl.models.building import build_model
from tests import classifiers, layouts, segmentors
from tests.attach.backbones import DAT, FAN

FIXTURES = Path(__file__).parents[1] / "fixtures"


def saved(folder, name, cfg):
    torch.manual_seed(0)
    torch.save(build_model(cfg).state_dict(), folder / f"{name}.pth")
    cfg.dump(folder / f"{name}.py")
    return [str(folder / f"{name}.py"), str(folder / f"{name}.pth")]


def segmentor(**model):
    cfg = segmentors.config()
    cfg.model.backbone = dict(type="FAN", arch=FAN)
    return load_config(cfg, {f"model.{key}": value for key, value in model.items()})


def written(folder):
    content = json.loads((folder / "attention.json").read_bytes())
    assert all(Image.open(folder / figure["file"]).width > 100 * plotting.WIDTH for figure in content["figures"])
    assert all(
        (folder / each["file"]).with_suffix(end).exists() for each in content["figures"] for end in (".pdf", ".svg")
    )
    assert str(folder) not in json.dumps(content)
    return content, {figure["file"].removesuffix(".png") for figure in content["figures"]}


def stored_analysis(folder):
    stored = shutil.copy(FIXTURES / "attention_v1.json", folder / "attention.json")
    for figure in json.loads(stored.read_bytes())["figures"]:
        Image.new("L", (1, 1)).save(folder / figure["file"])


def test_two_segmentors_side_by_side_end_in_the_report(tmp_path, monkeypatch):
    monkeypatch.setitem(corruptions.PROTOCOLS, "paper", {"contrast": (1,)})
    drawn, draw = [], pictures.masks
    monkeypatch.setattr(pictures, "masks", lambda *given: drawn.extend(given) or draw(*given))
    stock = saved(tmp_path, "stock", segmentor())
    windows = dict(mode="slide", crop_size=(32, 48), stride=(32, 32))
    ours = saved(tmp_path, "ours", segmentor(type="TapAdlEncoderDecoder", tap={}, test_cfg=windows))
    data = ["--data-root", str(layouts.cityscapes(tmp_path / "c")), "--acdc-root", str(layouts.acdc(tmp_path / "a"))]
    main(["attention", *stock, *ours, *data, "--names", "$x^$", "_<b>", "--max-images", "3", "--out", str(tmp_path)])
    content, figures = written(tmp_path)
    assert figures == {"maps", "heads", "received", "pooling", "stability", "layers", "branches", "masks"}
    with_photo = {figure["file"] for figure in content["figures"] if figure["photo"]}
    assert with_photo == {"received.png", "pooling.png", "masks.png"}
    assert drawn[0] == ["ground truth", "$x^$", "_<b>"] and len(drawn[1]) == 6
    classes = layouts.scene("val/vala/vala_000000_000000")[1]
    assert np.array_equal(drawn[1]["contrast"][1][classes < 5], layouts.COLOURS[classes[classes < 5]])
    assert [row[0] for row in content["table"]["rows"]] == ["$x^$", "_<b>"]
    for model, has_tap in zip(content["models"], (False, True), strict=True):
        stability = torch.tensor([block["stability"] for block in model["blocks"]], dtype=torch.float64)
        assert stability.shape == (2, 3, 2)  # blocks, photos, heads
        assert model["stability"] == pytest.approx(stability.mean().item())
        assert model["stability"] < 1
        assert ("branch_weights" in model["blocks"][0]) == has_tap
    write_report([], tmp_path / "report.html", [tmp_path])
    assert "_&lt;b&gt;" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_dat_classifier_shows_its_sampling_points_in_place_of_an_earlier_analysis(tmp_path):
    cfg = classifiers.config()
    cfg.test_dataloader.dataset.pipeline[1].scale = cfg.test_dataloader.dataset.pipeline[2].crop_size = 64
    cfg.model = dict(type="ImageClassifier", backbone=dict(type="DAT", arch=DAT, img_size=64, window_size=2))
    classifiers.class_folders(tmp_path / "data/val", count=1)
    shutil.copytree(FIXTURES / "attention_v2", tmp_path, dirs_exist_ok=True)
    (tmp_path / "mine.png").write_text("mine")
    command = ["attention", *saved(tmp_path, "dat", cfg), "--data-root", str(tmp_path / "data"), "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match=r"earlier `mmseg-tapadl attention`.*--overwrite"):
        main(command)
    main([*command, "--overwrite"])
    with pytest.raises(SystemExit, match="differs in the corruption"):
        main([*command, "--severity", "1"])
    content, figures = written(tmp_path)
    assert figures == {"maps", "heads", "received", "points", "stability", "layers"}
    assert {path.stem for path in tmp_path.glob("*.png")} == figures | {"mine"}
    assert content["settings"]["images"] == 4


def test_a_stored_analysis_of_format_1_opens_whole(tmp_path):
    stored_analysis(tmp_path)
    write_report([], tmp_path / "report.html", [tmp_path], photos=True)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 7
    assert all(f">{value}<" in page for value in ("0.710", "0.239", "0.546", "111.579"))


def test_a_stored_analysis_of_format_2_opens_whole(tmp_path):
    write_report([], tmp_path / "report.html", [FIXTURES / "attention_v2"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    (row,) = json.loads((FIXTURES / "attention_v2/attention.json").read_bytes())["table"]["rows"]
    assert page.count("data:image/png") == 1 and all(f">{value:.3f}<" in page for value in row[1:])


def test_mistakes_are_named(tmp_path):
    photo = str(layouts.save(layouts.scene("a")[0], tmp_path / "photo.png"))
    fan, cnn = saved(tmp_path, "fan", segmentor()), saved(tmp_path, "cnn", segmentors.config())
    weights = torch.load(fan[1])
    for name, key in dict(nan="decode_head.conv_seg.bias", overflow="running_var").items():
        torch.save({k: v * torch.nan if key in k else v for k, v in weights.items()}, tmp_path / f"{name}.pth")
    (tmp_path / "maps.pdf").write_text("mine")
    for arguments, message in [
        ([fan[0], str(tmp_path / "nan.pth"), "--photos", photo, "--no-masks"], "not finite"),
        ([fan[0], str(tmp_path / "overflow.pth"), "--photos", photo, "--no-masks"], "not finite"),
        ([*fan, "--photos", photo, "--out", str(tmp_path)], "maps.pdf is in the way"),
        ([*fan, "--names", "a", "b"], "2 names for 1"),
        ([fan[0], "--photos", photo], "CONFIG CHECKPOINT"),
        ([*fan, "--photos", str(tmp_path / "none")], "neither an image"),
        ([*fan, "--photos", photo, "--block", "2"], "Choose from 0, 1"),
        ([*cnn, "--photos", photo], "no transformer block"),
    ]:
        with pytest.raises(SystemExit, match=message):
            main(["attention", "--out", str(tmp_path / "out"), *arguments])
