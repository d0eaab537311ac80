"""`predict`, as a user types it."""

import io
import json
import os
import resource
import shutil
import weakref
from contextlib import redirect_stderr
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from mmseg.apis import inference_model
from PIL import Image

import mmseg_tapadl as mt
from mmseg_tapadl.cli import main
from mmseg_tapadl.corruptions import corrupt
from mmseg_tapadl.datasets import video
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models import load_model
from mmseg_tapadl.outputs import HIDDEN
from mmseg_tapadl.workflows.predict import run
from tests import layouts, segmentors

PHOTO, CLASSES = layouts.scene("0")
FIXTURES = Path(__file__).parents[1] / "fixtures"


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
    files = [path for path in Path(folder).rglob("*") if path.is_file() and HIDDEN not in path.parts]
    return sorted(path.relative_to(folder).as_posix() for path in files)


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in listing(folder)}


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


@pytest.mark.parametrize("flags", [[], ["--tta"]])
def test_segment_gives_the_commands_mask_for_a_path_an_image_and_an_array(predict, model, flags):
    main(["predict", *model, *flags, "--confidence", "in/a.png", "--out", "out"])
    loaded = mt.load(*model, tta=bool(flags))
    for photo in "in/a.png", Image.open("in/a.png"), PHOTO:
        assert np.array_equal(loaded.segment(photo), pixels("out/masks/a.png"))
    assert np.abs(pixels("out/confidence/a.png") - 255 * loaded.probabilities(PHOTO).max(0)).max() < 0.51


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
    pillow_heif.from_pillow(image).save("in/IMG_2.HEIC", quality=-1, chroma=444)
    Path("in/IMG_3.DNG").touch()
    Path("in/._a.png").touch()
    predict("in")
    mask = pixels("out/masks/a.png")
    assert all((pixels(f"out/masks/IMG_{number}.png") == mask).mean() > 0.98 for number in (1, 2))
    assert np.array_equal(pixels("out/masks/alpha.png"), mask)
    assert pixels("out/masks/grey é 1.5.png").shape == (33, 47)
    assert "Left out 1 file: IMG_3.DNG" in capsys.readouterr().err


def test_twelve_bits_in_a_file_of_sixteen_need_their_depth(predict):
    cv2.imwrite("in/deep.png", PHOTO[..., ::-1].astype(np.uint16) << 4)
    with pytest.raises(SystemExit, match=r"deep\.png.*--bit-depth"):
        predict("in")
    assert listing("out/masks") == ["a.png"]
    predict("in", "--bit-depth", "12")
    assert np.array_equal(pixels("out/masks/deep.png"), pixels("out/masks/a.png"))


def test_another_checkpoint_is_refused_or_on_request_replaces_all_but_the_users_files(predict, model, tmp_path):
    layouts.save(PHOTO, Path("b.png"))
    predict("b.png", "--confidence")
    predict("in", "--corruption", "contrast")
    assert len(listing("out")) == 8
    Path("out/masks/notes.txt").write_text("mine")
    other = segmentors.files(tmp_path / "other", steps=0)
    before = contents("out")
    for words, reason in (other, "the weights"), ([*model, "--tta"], "--tta"):
        with pytest.raises(SystemExit, match=f"differs in {reason}.*--overwrite"):
            main(["predict", *words, "in", "--out", "out"])
    with pytest.raises(SystemExit, match="the seed or channel order of contrast_3"):
        predict("in", "--corruption", "contrast", "--seed", "1")
    assert contents("out") == before
    main(["predict", *other, "in", "--out", "out", "--overwrite"])
    assert listing("out") == ["masks/a.png", "masks/notes.txt", "overlays/a.jpg", "predictions.json"]
    assert np.array_equal(pixels("out/masks/a.png"), mt.load(*other).segment(PHOTO))
    assert json.loads(Path("out/predictions.json").read_text())["sources"] == {"a": "in/a.png"}


def test_a_mask_that_was_corrected_by_hand_is_never_replaced(predict):
    predict("in")
    layouts.save(CLASSES.astype(np.uint8), Path("out/masks/a.png"))
    predict("in")
    with pytest.raises(SystemExit, match=r"a\.png is in the way"):
        predict("in", "--overwrite")
    assert np.array_equal(pixels("out/masks/a.png"), CLASSES)


def test_the_index_names_no_folder_above_the_input(predict, tmp_path, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    predict(str(tmp_path / "in"))
    text = Path("out/predictions.json").read_text()
    assert tmp_path.name not in text and json.loads(text)["sources"] == {"a": "a.png"}


def test_a_calibrated_model_and_a_config_in_front_continue_the_folder(predict, model):
    cfg = segmentors.config()
    cfg.model.decode_head.loss_decode = dict(type="CrossEntropyLoss", loss_weight=2)
    cfg.dump("spelt_otherwise.py")
    for name in "bc":
        layouts.save(PHOTO, Path(f"{name}.png"))
    predict("in")
    predict("b.png", "--temperature", "1.5", "--confidence")
    main(["predict", "spelt_otherwise.py", model[1], "c.png", "--out", "out"])
    assert listing("out/masks") == ["a.png", "b.png", "c.png"]
    with pytest.raises(SystemExit, match="the temperature of its confidence maps"):
        predict("in", "--confidence")


@pytest.fixture
def calls(monkeypatch):
    """The names of the frames that are segmented. Ctrl-C comes at the call whose number is `calls.stop`."""

    class Calls(list):
        stop = None

    names, segment = Calls(), mt.Predictor.predict

    def watched(self, image, name):
        if len(names) == names.stop:
            names.stop = None
            raise KeyboardInterrupt
        names.append(Path(name).name)
        return segment(self, image, name)

    monkeypatch.setattr(mt.Predictor, "predict", watched)
    return names


def test_bad_files_are_listed_and_a_second_run_does_only_the_rest(predict, calls):
    whole = Path("in/a.png").read_bytes()
    for name, content in dict(b=b"", c=whole, d=whole[:3000]).items():
        Path(f"in/{name}.png").write_bytes(content)
    with pytest.raises(SystemExit, match=r"(?s)2 of 4 files.*b\.png.*d\.png"):
        predict("in")
    assert listing("out/masks") == ["a.png", "c.png"]
    assert list(json.loads(Path("out/predictions.json").read_text())["sources"]) == ["a", "c"]
    for name in "bd":
        Path(f"in/{name}.png").write_bytes(whole)
    predict("in")
    assert calls == ["a.png", "c.png", "b.png", "d.png"] and len(listing("out")) == 9


@pytest.mark.parametrize("stop", [2, 5], ids=["among the images", "inside the video"])
def test_after_ctrl_c_finished_masks_stay_and_none_is_made_twice(predict, calls, stop):
    for name in "bc":
        layouts.save(layouts.scene(name)[0], Path(f"in/{name}.png"))
    film("in/drive.mp4", 4)
    calls.stop = stop
    with pytest.raises(SystemExit, match="130"):
        predict("in")
    assert len(listing("out/masks")) == stop
    predict("in")
    assert len(calls) == 7
    predict("in", out="at_once")
    assert contents("out") == contents("at_once")


def test_a_subfolder_that_cannot_be_read_stops_the_command(predict, monkeypatch):
    layouts.save(PHOTO, Path("in/locked/b.png"))
    listed = os.scandir

    def scandir(path="."):
        if not isinstance(path, int) and Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return listed(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(SystemExit, match="locked cannot be read"):
        predict("in")


def test_the_overlay_of_a_variable_rate_video_keeps_its_timestamps_and_pixel_aspect(predict):
    times = [0, 40, 80, 600, 1500, 2000]
    with av.open("clip.mkv", "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48)
        stream.codec_context.time_base, stream.codec_context.sample_aspect_ratio = Fraction(1, 1000), Fraction(4, 3)
        for time in times:
            frame = av.VideoFrame.from_ndarray(PHOTO, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    predict("clip.mkv")
    with av.open("out/overlays/clip.mp4") as container:
        assert [round(1000 * frame.time) for frame in container.decode()] == times
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_a_folder_of_format_2_is_continued_by_its_model_alone(predict, model):
    before = contents(shutil.copytree(FIXTURES / "predictions_v2", "out"))
    sources = json.loads(before.pop("predictions.json"))["sources"]
    layouts.save(PHOTO, Path("d.png"))
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["predict", *segmentors.files(Path("other"), steps=0), "d.png", "--out", "out"])
    main(["predict", model[0], str(FIXTURES / "export_v1.safetensors"), "d.png", "--out", "out", "--temperature", "2"])
    assert before.items() < contents("out").items() and Path("out/masks/d.png").exists()
    assert json.loads(Path("out/predictions.json").read_text())["sources"] == sources | {"d": "d.png"}


def test_a_folder_without_a_record_is_left_alone(predict):
    before = contents(shutil.copytree(FIXTURES / "predictions_v1", "out"))
    with pytest.raises(SystemExit, match="no record of it"):
        predict("in", "--overwrite")
    assert contents("out") == before


@pytest.mark.parametrize("video_first", [True, False])
def test_a_video_and_a_folder_of_its_name_stay_apart(predict, video_first):
    frames = [Path(f"in/drive/{number:06}.png") for number in range(3)]
    steps = [lambda: film("in/drive.mp4", 2), lambda: [layouts.save(PHOTO[:40], frame) for frame in frames]]
    for step in steps if video_first else steps[::-1]:
        step()
        predict("in")
    heights = sorted(len(pixels(Path("out/masks", name))) for name in listing("out/masks"))
    assert heights == [40, 40, 40, 48, 48, 48] and len(listing("out/overlays")) == 5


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
    before = contents("out")
    with pytest.raises(SystemExit, match=r"MOV has changed.*--overwrite"):
        predict("12:30 %d.MOV")
    assert contents("out") == before
    predict("12:30 %d.MOV", "--overwrite")
    assert Path("out/masks/a.png").exists()
    assert len(listing("out/masks/12:30 %d")) == 2 and not Path("out/contrast_3").exists()


def test_a_damaged_video_leaves_the_earlier_output_as_it_was(predict):
    whole = film("drive.mp4", 20).read_bytes()
    predict("drive.mp4")
    before = contents("out")
    Path("drive.mp4").write_bytes(whole[:600] + bytes(600) + whole[1200:])
    with pytest.raises(SystemExit, match=r"drive\.mp4 .* damaged"):
        predict("drive.mp4", "--overwrite")
    assert contents("out") == before


@pytest.mark.parametrize(("source", "output"), [("in", r"a\.jpg"), ("drive.mp4", r"drive\.mp4")])
def test_a_full_disk_is_a_plain_error_that_names_the_file(predict, model, source, output):
    layouts.save(large := np.tile(PHOTO, (5, 5, 1)) ^ np.arange(320, dtype=np.uint8)[:, None], Path("in/a.png"))
    film("drive.mp4", 2, large)
    loaded, limits = mt.load(*model), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        with redirect_stderr(io.StringIO()), pytest.raises(InputError) as error:
            run.predict(loaded, Path(source), Path("out"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.match(f"{output} cannot be written") and listing("out/overlays") == []


def test_a_video_is_never_held_whole(predict, monkeypatch):
    pictures, held, blend = [], [], cv2.addWeighted

    def watched(frame, *rest):
        pictures.extend(map(weakref.ref, (frame, overlay := blend(frame, *rest))))
        held.append(sum(picture() is not None for picture in pictures) + sum(read() is not None for read in reads))
        return overlay

    reads, convert = [], video.Frame.pixels
    monkeypatch.setattr(cv2, "addWeighted", watched)
    monkeypatch.setattr(video.Frame, "pixels", lambda own: reads.append(weakref.ref(read := convert(own))) or read)
    predict(str(film("long.mp4", 20)))
    assert len(held) == 20 and max(held) <= 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere is missing"),
        (["empty"], "no image or video at empty"),
        (["a.dng"], "no image or video at a.dng"),
        (["bad.jpg"], "bad.jpg cannot be read as an image"),
        (["bad.mp4"], "bad.mp4 cannot be read as a video"),
        (["huge.png"], "huge.png has more than the limit"),
        (["thin.png", "--tta"], "thin.png"),
        (["dot.png", "--tta"], "dot.png is 1 × 1"),
        (["in", "--severity", "2"], "--severity has no effect"),
        (["in", "--corruption", "mist"], "'mist' is unknown"),
        (["in", "--corruption", "fog", "--severity", "0"], "from 1 to 5"),
        (["in", "--out", "bad.jpg"], "is a file"),
        (["in", "--cfg-options", "test_dataloader.dataset.metainfo.classes=road,car"], "has 19 classes.* names 2"),
    ],
)
def test_faults_are_named_before_anything_is_written(predict, arguments, message):
    Path("empty").mkdir()
    for name in ("a.dng", "bad.jpg", "bad.mp4"):
        Path(name).write_text("something else")
    if "huge.png" in arguments:
        Image.new("1", (8193, 8192)).save("huge.png")
    Image.new("1", (70000, 64)).save("thin.png")
    Image.new("1", (1, 1)).save("dot.png")
    with pytest.raises(SystemExit, match=message):
        predict(*arguments)
    assert listing("out") == []


def test_every_thins_frames_and_images(predict):
    film("in/v.mp4", 5)
    for name in "bc":
        layouts.save(PHOTO, Path(f"in/{name}.png"))
    predict("in", "--every", "2")
    assert listing("out/masks") == ["a.png", "c.png", "v/000000.png", "v/000002.png", "v/000004.png"]
    assert [frame.time for frame in video.Video(Path("out/overlays/v.mp4")).frames()] == [
        Fraction(4 * n, 25) for n in range(3)
    ]
    with pytest.raises(SystemExit, match="--every"):
        predict("in")
