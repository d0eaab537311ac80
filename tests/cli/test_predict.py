"""`predict`, as a user types it."""

import json
import struct
import weakref
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmseg.apis import inference_model
from PIL import Image

from mmseg_tapadl.cli import main
from mmseg_tapadl.corruptions import corrupt
from mmseg_tapadl.models import load_model
from mmseg_tapadl.workflows.predict import segmenter, video
from tests import layouts, segmentors

PHOTO, CLASSES = layouts.scene("0")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return segmentors.files(tmp_path_factory.mktemp("model"))


@pytest.fixture
def predict(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.save(PHOTO, Path("in/a.png"))
    return lambda source, *flags, out="out": main(["predict", *model, source, "--out", out, *flags])


def pixels(path):
    return np.asarray(Image.open(path))


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def film(path, length, photo=PHOTO, rate=12.5):
    writer = cv2.VideoWriter(str(Path(path).absolute()), cv2.VideoWriter.fourcc(*"mp4v"), rate, photo.shape[1::-1])
    for _ in range(length):
        writer.write(photo[..., ::-1].copy())
    writer.release()
    return Path(path)


def test_the_mask_is_mmsegmentations_and_the_overlay_has_its_colours(predict, model):
    predict("in/a.png")
    loaded = load_model(*model)
    loaded.cfg.test_pipeline = segmentors.PIPELINE
    mask = pixels("out/masks/a.png")
    assert np.array_equal(mask, inference_model(loaded, "in/a.png").pred_sem_seg.data[0])
    index = json.loads(Path("out/predictions.json").read_text())
    assert (index["classes"][13], index["palette"][13]) == ("car", [0, 0, 142])
    coloured = np.array(index["palette"])[mask]
    assert np.array_equal(Image.open("out/masks/a.png").convert("RGB"), coloured)
    assert np.abs(pixels("out/overlays/a.jpg") - (coloured + PHOTO) / 2).mean() < 8


def test_the_corrupted_copy_is_the_benchmarks(predict):
    predict("in/a.png", "--corruption", "contrast", "--severity", "4")
    layouts.save(corrupt(PHOTO[..., ::-1], "a.png", "contrast", 4)[..., ::-1], Path("dull.png"))
    predict("dull.png")
    assert np.array_equal(pixels("out/contrast_4/masks/a.png"), pixels("out/masks/dull.png"))
    assert not np.array_equal(pixels("out/masks/a.png"), pixels("out/masks/dull.png"))
    both = np.hstack([pixels("out/overlays/a.jpg"), pixels("out/overlays/dull.jpg")])
    assert np.abs(pixels("out/contrast_4/overlays/a.jpg") - both.astype(int)).mean() < 1


def test_photos_as_phones_save_them(predict, capsys):
    image, exif = Image.fromarray(PHOTO), Image.Exif()
    exif[274] = 6
    image.rotate(90, expand=True).save("in/IMG_1.JPG", exif=exif, quality=100, subsampling=0)
    image.convert("RGBA").save("in/alpha.png")
    image.convert("L").resize((47, 33)).save("in/grey é 1.5.jpeg")
    Path("in/IMG_2.HEIC").touch()
    Path("in/._a.png").touch()
    predict("in")
    mask = pixels("out/masks/a.png")
    assert (pixels("out/masks/IMG_1.png") == mask).mean() > 0.98
    assert np.array_equal(pixels("out/masks/alpha.png"), mask)
    assert pixels("out/masks/grey é 1.5.png").shape == (33, 47)
    assert "Left out files of other kinds: 1 .HEIC\n" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [[], ["--tta"]])
def test_a_large_photo_gets_a_full_mask_from_smaller_logits(predict, monkeypatch, flags):
    Image.fromarray(PHOTO).resize((256, 192), Image.Resampling.NEAREST).save("large.png")
    cfg, shrink = segmentors.config(), dict(type="Resize", scale=(64, 48))
    cfg.test_dataloader.dataset.pipeline.insert(1, shrink)
    cfg.tta_pipeline.insert(1, shrink)
    monkeypatch.setattr("mmseg_tapadl.cli.predict.load_config", lambda *_: cfg)
    predict("large.png", *flags, out="exact")
    shapes, segment = [], segmenter.segment
    monkeypatch.setattr(segmenter, "_LOGIT_PIXELS", 128 * 96)
    monkeypatch.setattr(segmenter, "segment", lambda *a: shapes.append((out := segment(*a))[0].mask.shape) or out)
    predict("large.png", *flags)
    assert shapes == [(96, 128)]
    assert (pixels("out/masks/large.png") == pixels("exact/masks/large.png")).mean() > 0.97


def test_no_two_inputs_share_an_output(predict):
    for name in ("in/a.jpg", "in/a.jpg.png", "in/b/000000.png", "other/000000.png", "more/000000.png"):
        layouts.save(PHOTO, Path(name))
    film("in/b.mp4", 1)
    for source in ("in", "other", "more/000000.png", "in/a.png", "in"):
        predict(source)
    sources = json.loads(Path("out/predictions.json").read_text())["sources"]
    assert len(set(sources.values())) == len(listing("out/masks")) == len(listing("out/overlays")) == 7
    assert sources["000000.png"].endswith("more/000000.png") and sources["b.mp4"].endswith("in/b.mp4")


def test_inputs_and_labels_are_never_overwritten(predict):
    for _ in range(2):
        predict("in", out="in")
        assert listing("in") == ["a.png", "masks/a.png", "overlays/a.jpg", "predictions.json"]
    assert np.array_equal(pixels("in/a.png"), PHOTO)
    for source in ("in/overlays", "in/masks/a.png"):
        with pytest.raises(SystemExit, match="lies among the outputs"):
            predict(source, out="in")
    label = layouts.save(CLASSES.astype(np.uint8), Path("data/masks/a.png"))
    with pytest.raises(SystemExit, match="masks was not written by"):
        predict("in/a.png", out="data")
    assert np.array_equal(pixels(label), CLASSES)


def test_a_video_gives_a_mask_for_each_frame_and_a_video(predict):
    film("12:30 %d.MOV", 5)
    predict("12:30 %d.MOV", "--corruption", "contrast")
    assert listing("out/contrast_3/masks") == listing("out/masks") == [f"12:30 %d/{n:06}.png" for n in range(5)]
    predict("in/a.png")
    assert (pixels("out/masks/12:30 %d/000004.png") == pixels("out/masks/a.png")).mean() > 0.9
    for folder, width in (("out", 64), ("out/contrast_3", 128)):
        written = video.Video(Path(folder, "overlays/12:30 %d.mp4"))
        assert written.rate == 12.5 and np.shape(list(written)) == (5, 48, width, 3)
    film("12:30 %d.MOV", 2)
    predict("12:30 %d.MOV")
    assert len(listing("out/masks/12:30 %d")) == 2


def test_a_phones_upright_video_stays_upright(predict):
    content = bytearray(film("side.mp4", 2).read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 2**16, 0, -(2**16), 0)
    Path("side.mp4").write_bytes(content)
    predict("side.mp4")
    assert pixels("out/masks/side/000000.png").shape == (64, 48)


def test_a_video_is_never_held_whole(predict, monkeypatch):
    pictures, held, blend = [], [], cv2.addWeighted

    def watched(frame, *rest):
        pictures.extend(map(weakref.ref, (frame, overlay := blend(frame, *rest))))
        held.append(sum(picture() is not None for picture in pictures) + sum(read() is not None for read in reads))
        return overlay

    reads, frames = [], video.Video.__iter__
    monkeypatch.setattr(cv2, "addWeighted", watched)
    monkeypatch.setattr(video.Video, "__iter__", lambda own: (reads.append(weakref.ref(f)) or f for f in frames(own)))
    predict(str(film("long.mp4", 20)))
    assert len(held) == 20 and max(held) <= 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere is missing"),
        (["empty"], "no photo or video at empty"),
        (["a.heic"], "no photo or video at a.heic"),
        (["bad.jpg"], "bad.jpg cannot be read as an image"),
        (["bad.mp4"], "bad.mp4 cannot be read as a video"),
        (["huge.png"], "huge.png has more than the limit"),
        (["huge.mp4"], "huge.mp4 have more than the limit"),
        (["in", "--severity", "2"], "--severity has no effect"),
        (["in", "--corruption", "mist"], "'mist' is unknown"),
        (["in", "--corruption", "fog", "--severity", "0"], "from 1 to 5"),
        (["in", "--out", "bad.jpg"], "is a file"),
        (["in", "--cfg-options", "test_dataloader.dataset.metainfo.classes=road,car"], "has 19 classes.* names 2"),
    ],
)
def test_faults_are_named_before_anything_is_written(predict, monkeypatch, arguments, message):
    Path("empty").mkdir()
    for name in ("a.heic", "bad.jpg", "bad.mp4"):
        Path(name).write_text("something else")
    if "huge.png" in arguments:
        Image.new("1", (8193, 8192)).save("huge.png")
    film("huge.mp4", 1)
    monkeypatch.setattr(video, "MAX_PIXELS", 48 * 64 - 1)
    with pytest.raises(SystemExit, match=message):
        predict(*arguments)
    assert not Path("out").exists()
