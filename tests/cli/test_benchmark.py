"""The command's saved bytes and its refusals. Nothing is timed."""

import json

import pytest

from mmseg_tapadl.cli import main


def test_each_memory_setting_saves_less_than_the_one_before(tmp_path, capsys):
    out, recompute = tmp_path / "figures.json", "model.backbone.recompute=True"
    arguments = ["--only", "memory", "--size", "64", "--device", "cpu", "--out", str(out), "--cfg-options", recompute]
    main(["benchmark", "fan_nano_tapadl_cityscapes", *arguments])
    saved = {row["subject"]: row["value"] for row in json.loads(out.read_text(encoding="utf-8"))["rows"]}
    assert saved["128 × 128, recompute=False"] > saved["128 × 128"] > saved["128 × 128, with_cp"] > 0
    assert "Saved for backward" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--size", "8"], "from 64 to 2048"), (["--out", "."], "is a folder"), (["fan_tapadl_imagenet"], "segmentor")],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["benchmark", *arguments])


def test_a_file_is_not_overwritten_unasked(tmp_path):
    (mine := tmp_path / "my.py").write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["benchmark", "fan_nano_tapadl_cityscapes", "--only", "memory", "--size", "64", "--out", str(mine)])
    assert mine.read_text() == "mine"
