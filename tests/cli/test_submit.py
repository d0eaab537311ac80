"""`submit`, and both it and `attention` on two ranks."""

import io
import json
import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.submission import check_submission
from tests import layouts, segmentors
from tests.workflows.test_attention_command import saved, segmentor

# Forks two ranks after the slow imports. Each runs a JSON list of commands, draws no figure, and keeps its errors.
RANKS = """
import json, os, sys
from mmseg_tapadl.cli import main
from mmseg_tapadl.workflows.attention import output
output._draw = lambda *_: ()
rank = os.environ["RANK"] = os.environ["LOCAL_RANK"] = "0" if os.fork() else "1"
for command in json.loads(sys.argv[1]):
    try:
        main([*command, "--launcher", "pytorch"])
    except SystemExit as error:
        with open(f"errors{rank}.txt", "a") as file:
            print(error, file=file)
"""


@pytest.fixture
def submit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.cityscapes(Path("data/cityscapes"))
    layouts.acdc(Path("data/acdc"))
    return ["submit", *segmentors.files(tmp_path), "--workers", "0", "--benchmark"]


def masks(path):
    with zipfile.ZipFile(path) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


@pytest.mark.parametrize(
    ("server", "count", "name", "ids"),
    [
        ("cityscapes", 2, "testa_000000_000000_leftImg8bit.png", layouts.LABEL_IDS),
        ("acdc", 7, "labelTrainIds/GOPR0020_frame_000000_rgb_anon.png", layouts.TRAIN_IDS),
    ],
)
def test_the_zip_holds_the_servers_names_and_ids(submit, capsys, server, count, name, ids):
    main([*submit, server, "--trial"])
    assert "not the official test set" in capsys.readouterr().out
    found = dict(masks(f"{server}_trial.zip"))
    scene = "test/testa/testa_000000_000000" if server == "cityscapes" else "GOPR0020/GOPR0020_frame_000000"
    classes = layouts.scene(scene)[1]
    assert len(found) == count
    assert (np.asarray(Image.open(io.BytesIO(found[name]))) == ids[classes])[classes < 5].mean() > 0.7


def test_too_few_photos_are_refused_and_the_earlier_zip_stays(submit):
    main([*submit, "acdc", "--trial", "--out", "a.zip"])
    earlier = Path("a.zip").read_bytes()
    next(Path("data/acdc").glob("rgb_anon/night/test/*/*.png")).unlink()
    with pytest.raises(SystemExit, match=r"a\.zip exists.*--overwrite"):
        main([*submit, "acdc", "--trial", "--tta", "--out", "a.zip"])
    with pytest.raises(SystemExit, match=r"6 images, not 2000.*--trial"):
        main([*submit, "acdc", "--out", "a.zip", "--overwrite"])
    assert Path("a.zip").read_bytes() == earlier
    main([*submit, "acdc", "--trial", "--tta", "--out", "a.zip", "--overwrite"])
    assert len(masks("a.zip")) == 6


@pytest.mark.parametrize(
    "sizes, message", [({"a.png": (3, 2)}, "holds 0"), ({"a.png": (2, 3)}, "2 × 3"), ({"b.png": (3, 2)}, "names")]
)
def test_a_wrong_zip_is_caught(tmp_path, sizes, message):
    with zipfile.ZipFile(tmp_path / "out.zip", "w") as archive:
        archive.write(layouts.save(np.zeros((2, 3), np.uint8), tmp_path / "a.png"), "a.png")
    with pytest.raises(InputError, match=message):
        check_submission(tmp_path / "out.zip", "cityscapes", sizes)


def test_two_ranks_give_one_processs_zip_and_analysis_and_share_an_error(submit, tmp_path, monkeypatch):
    monkeypatch.setattr("mmseg_tapadl.workflows.attention.output._draw", lambda *_: ())
    photo = sorted(layouts.cityscapes(Path("damaged")).glob("leftImg8bit/test/*/*"))[1]
    photo.write_bytes(photo.read_bytes()[:500])
    attention = ["attention", *saved(tmp_path, "fan", segmentor(type="TapAdlEncoderDecoder", tap={})), "--no-masks"]
    main([*submit, "acdc", "--trial", "--out", "one.zip"])
    main([*attention, "--out", "one"])
    commands = [
        [*submit, "cityscapes", "--trial", "--data-root", "damaged"],
        [*submit, "acdc", "--trial", "--out", "two.zip"],
        [*attention, "--out", "two"],
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        group = dict(WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free.getsockname()[1]))
    environment = os.environ | group | dict(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    subprocess.run([sys.executable, "-c", RANKS, json.dumps(commands)], env=environment, check=True, timeout=300)
    assert all(photo.name in Path(f"errors{rank}.txt").read_text() for rank in range(2))
    assert masks("two.zip") == masks("one.zip") and not Path("cityscapes_trial.zip").exists()
    one, two = (json.loads(Path(name, "attention.json").read_text())["models"][0] for name in ("one", "two"))
    assert two["distance"] == pytest.approx(one["distance"], rel=1e-6)
    np.testing.assert_allclose(*([block["stability"] for block in each["blocks"]] for each in (one, two)), rtol=1e-6)
