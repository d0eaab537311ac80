import shutil
from pathlib import Path

import numpy as np
import pytest

from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets.annotations.split_record import inline_holdouts
from mmseg_tapadl.datasets.check import check_training_data
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.errors import InputError
from tests import exporters
from tests.layouts import save
from tests.workflows.inits import bands, init, names, rows, samples, view

pytestmark = pytest.mark.usefixtures("here")
WORDS = [f"{first}{second}" for first in "abcde" for second in "vwxy"]


def stems(cfg, split):
    return {Path(name).stem for name in names(cfg, split)}


@pytest.mark.parametrize(
    "form", ["{video}_{frame:06}_cam0", "cam2_{video}_{frame}_1080p", "clip{number}_{frame}", "{video}/{frame}"]
)
def test_videos_are_held_out_whole_by_their_names(form, data):
    videos = {
        form.format(video=video, number=number, frame=frame): video
        for number, video in enumerate(["north", "south", "east", "west"])
        for frame in range(120, 126)
    }
    cfg = init(exporters.masks(data, rows(videos)))
    held, trained = ({videos[name[:-4]] for name in names(cfg, split)} for split in ("val", "train"))
    assert (len(held), len(trained)) == (1, 3)


def test_neighbouring_frames_stay_together_whatever_their_names(data):
    frames = [("", word, view(number % 5, number // 5), bands(0, 1)) for number, word in enumerate(WORDS)]
    cfg = init(exporters.masks(data, frames))
    held, trained = ({WORDS.index(stem) % 5 for stem in stems(cfg, split)} for split in ("val", "train"))
    assert (len(held), len(trained)) == (1, 4)


def test_one_video_loses_the_frames_beside_those_held_out(data, capsys):
    cfg = init(exporters.masks(data, [("", f"{n:04}", view(0, n), bands(0, 1)) for n in range(60)]))
    held, trained = (np.array([int(stem) for stem in stems(cfg, split)]) for split in ("val", "train"))
    assert (len(held), np.abs(held[:, None] - trained).min() > 1, len(trained) > 40) == (12, True, True)
    assert f"{48 - len(trained)} images are like a held-out one" in capsys.readouterr().out


def test_images_of_a_fixed_camera_are_divided_with_a_word(data, capsys):
    frames = [("", word, view(0).copy(), bands(0, 1)) for word in WORDS]
    for number, frame in enumerate(frames):
        frame[2][20:24, 3 * number : 3 * number + 4] ^= 128
    cfg = init(exporters.masks(data, frames))
    assert (len(names(cfg, "val")), len(names(cfg, "train"))) == (4, 16)
    assert "4 of the 4 validation images look like a training image" in capsys.readouterr().out


def test_frames_are_held_out_in_a_stretch_where_their_number_comes_first(data):
    cfg = init(exporters.masks(data, rows(f"{30 * n}_{video}" for n in range(15) for video in ("north", "south"))))
    assert np.diff(sorted({int(stem.partition("_")[0]) for stem in stems(cfg, "val")})).tolist() == [30, 30]


@pytest.mark.parametrize(
    ("form", "change"),
    [("{} (1)", np.copy), ("copy of {}", np.copy), ("flipped_{}", np.fliplr), ("turned_{}", np.rot90)],
)
def test_copies_stay_on_one_side(form, change, data):
    originals = rows(f"IMG_{n:04}" for n in range(8))
    copies = [("", form.format(name), change(image), change(label)) for _, name, image, label in originals]
    cfg = init(exporters.masks(data, originals + copies))
    held, trained = ({stem.partition("IMG_")[2][:4] for stem in stems(cfg, split)} for split in ("val", "train"))
    assert (held & trained, len(held | trained)) == (set(), 8)


def test_images_that_the_exports_splits_share_are_refused_or_dropped(data):
    exporters.masks(data, rows("abcd", split="train") + rows("xy", split="val", seed=50))
    cfg = init(data)
    exporters.masks(data, rows(["again"], split="train", seed=50))
    save(view(51), data / "images/train/smaller.jpg")
    save(bands(0, 1), data / "masks/train/smaller.png")
    with pytest.raises(SystemExit, match=r"again\.png of the split train is the same image as .*x\.png"):
        main(["check-data", "my.py", "--workers", "0"])
    with pytest.raises(InputError, match=r"again\.png .* --drop-shared .* 2 files"):
        init(data)
    cfg = init(data, "--drop-shared")
    assert (stems(cfg, "train"), stems(cfg, "val")) == (set("abcd"), set("xy"))
    main(["check-data", "my.py", "--workers", "0"])


def test_image_that_two_lists_share_is_refused_or_dropped(data):
    exporters.voc(data, rows("ab", split="train") + rows("x", split="val", seed=50))
    exporters.write(data / "ImageSets/Segmentation/val.txt", "valx\ntraina")
    with pytest.raises(InputError, match=r"traina is in both .* --drop-shared"):
        init(data)
    cfg = init(data, "--drop-shared")
    assert (stems(cfg, "train"), stems(cfg, "val")) == ({"trainb"}, {"traina", "valx"})


def test_no_addition_moves_a_held_out_image(data):
    cfg = init(exporters.masks(data, rows(WORDS)))
    held, trained = stems(cfg, "val"), stems(cfg, "train")
    exporters.masks(data, rows(["added"], split="validation", seed=90) + rows(["new"], seed=91))
    assert (stems(cfg, "val"), stems(cfg, "train")) == (held | {"added"}, trained | {"new"})
    first, second = sorted(held)[:2]
    exporters.masks(data, [("", "neighbour", view(WORDS.index(first), 1), bands(0, 1))])
    for folder in ("images", "masks"):
        (data / f"{folder}/{second}.png").rename(data / f"{folder}/renamed.png")
    held = held - {second} | {"added", "neighbour", "renamed"}
    assert stems(cfg, "val") == held
    exporters.masks(data, rows([f"night/{word}" for word in WORDS[:10]], seed=100))
    again = init(data)
    assert {name[:-4] for name in names(again, "val") if "night" not in name} == held
    assert sum("night" in name for name in names(again, "val")) == 2


def test_training_image_that_is_copied_into_validation_leaves_training(data):
    cfg = init(exporters.masks(data, rows(WORDS)))
    first, *others = sorted(stems(cfg, "train"))
    exporters.masks(data, rows(["again"], split="validation", seed=WORDS.index(first)))
    assert ("again" in stems(cfg, "val"), stems(cfg, "train")) == (True, set(others))


def test_later_frame_of_a_held_out_video_is_held_out(data):
    cfg = init(exporters.masks(data, rows(f"clip{video}_{frame}" for video in range(4) for frame in range(3))))
    held = stems(cfg, "val")
    exporters.masks(data, rows([f"clip{video}_9" for video in range(5)], seed=50))
    assert stems(cfg, "val") == held | {f"{min(held)[:5]}_9"}


def test_held_out_images_stay_when_all_are_converted_or_renumbered(data):
    def write_all(suffix, shift):
        shutil.rmtree(data, ignore_errors=True)
        for number in range(10):
            save(view(number), data / f"images/{(number + shift) % 10}.{suffix}")
            save(bands(0, 1), data / f"masks/{number}.png")

    write_all("bmp", 0)
    cfg = init(data)
    held = stems(cfg, "val")
    write_all("jpg", 0)
    assert stems(cfg, "val") == held
    write_all("bmp", 5)
    assert stems(cfg, "val") == {str((int(stem) + 5) % 10) for stem in held}


def test_record_moves_with_its_config_and_is_never_replaced_unasked(data, tmp_path):
    held = names(init(exporters.masks(data, rows(WORDS))), "val")
    (tmp_path / "it's").mkdir()
    shutil.move("my.py", "it's")
    with pytest.raises(InputError, match=r"my\.holdout\.json cannot be read"):
        names(load_config("it's/my.py"), "train")
    shutil.copy("my.holdout.json", "it's")
    assert names(load_config("it's/my.py"), "val") == held
    with pytest.raises(SystemExit, match=r"my\.holdout\.json exists"):
        main(["init", str(exporters.masks(tmp_path / "other", rows(WORDS, seed=50))), "--out", "my.py"])


def test_split_can_travel_without_its_file_or_any_name(data):
    cfg = init(exporters.masks(data, rows(WORDS)))
    before = [names(cfg, split) for split in ("train", "val")]
    inline_holdouts(cfg.val_dataloader)
    Path("my.holdout.json").unlink()
    assert [names(cfg, split) for split in ("train", "val")] == before
    assert ".png" not in str(cfg.val_dataloader)


def test_config_with_a_rule_keeps_its_split(data):
    drives = [f"{light}/drive{drive}_{n}" for light in ("day", "night") for drive in "abcd" for n in (1, 2)]
    exporters.masks(data, exporters.scenes(all=drives))
    cfg = load_config(Path(__file__).parents[1] / "fixtures/init_v1/drives.py")
    dataset = dict(cfg.val_dataloader.dataset, data_root=str(data))
    held = {f"{light}/drived_{n}.png" for light in ("day", "night") for n in (1, 2)}
    assert {info["name"] for info in Samples(dataset).infos} == held
    exporters.masks(data, exporters.scenes(validation=["day/added"]))
    assert {info["name"] for info in Samples(dataset).infos} == held | {"day/added.png"}


def test_every_class_stays_in_training(data):
    frames = [("", word, view(n), bands(0, n + 1 if n < 16 else 0)) for n, word in enumerate(WORDS)]
    assert stems(init(exporters.masks(data, frames, None)), "val") == set(WORDS[16:])


def test_few_images_each_with_a_class_of_its_own(data, capsys):
    cfg = init(exporters.masks(data, [("", name, view(n), bands(0, n)) for n, name in enumerate("abc", 1)], None))
    assert (len(names(cfg, "train")), len(check_training_data(cfg).classes)) == (2, 4)
    assert "cannot be validated" in capsys.readouterr().out


def test_condition_that_only_the_test_split_has_is_scored(data):
    day = rows(["day/a", "day/b"], split="train") + rows(["day/c"], split="val", seed=10)
    cfg = init(exporters.masks(data, day + rows(["day/d", "night/e"], split="test", seed=20), ["a", "b"]))
    assert Samples(cfg.test_dataloader.dataset).conditions == dict(day=[0], night=[1])
    assert samples(cfg, "val").conditions == dict(day=[0])
    assert cfg.default_hooks.checkpoint.save_best in check_training_data(cfg).metrics
