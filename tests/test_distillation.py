"""Learning from footage that a trained teacher labels once."""

import shutil

import av
import numpy as np
import pytest
import torch
from mmengine.registry import MODELS
from PIL import Image
from torch import nn

import mmseg_tapadl as mt
from mmseg_tapadl.checkpoints import ModelRecord
from mmseg_tapadl.models import TapAdlEncoderDecoder
from mmseg_tapadl.pseudo_labels.footage import frame_path, sample_footage
from tests import layouts
from tests.engine import runs

CONFIG = """
_base_ = [{base!r}]
unlabelled = dict(photos={footage!r}, teacher=dict(type="WidthTeacher"), max_images=6, batch_size=2)
"""


class Width(nn.Module):
    """Its class is an eighth of its input's width, and it is unsure of the lower half."""

    def forward(self, x):
        logits = x.new_zeros(len(x), 19, *x.shape[2:])
        logits[:, x.shape[3] // 8] = 0.1
        logits[:, x.shape[3] // 8, : x.shape[2] // 2] = 20
        return logits


@MODELS.register_module("WidthTeacher", force=True)
def width_teacher(**settings):
    return mt.Predictor(Width(), "cityscapes", **settings)


def texture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((64, 48), Image.Resampling.BICUBIC))


def film(path, frames, rate=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"crf": "10"}, width=64, height=48)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode(None))
    return str(path)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("distillation")
    layouts.cityscapes(root / "streets", dict(train=4, val=2))
    film(root / "footage/drive.mp4", map(texture, range(10)))
    for seed in (20, 21):
        layouts.save(texture(seed), root / f"footage/stills/{seed}.png")
    (root / "student.py").write_text(CONFIG.format(base=str(runs.SEGMENTOR), footage=str(root / "footage")))
    with runs.on_cpu():
        assert train(root, root / "finished") == 0
        yield root


def train(root, work, *flags, **settings):
    return runs.train(root / "student.py", root / "streets", work, *flags, **settings)


def masks(work):
    return [np.array(Image.open(path)) for path in sorted(work.glob("pseudo_labels/masks_*/*.png"))]


def log(work):
    return "".join(path.read_text(encoding="utf-8") for path in work.glob("*/*.log"))


def test_the_log_counts_the_images_and_the_pixels_that_are_kept(root, tmp_path):
    assert train(root, tmp_path, options=["unlabelled.threshold=0.5", "val_cfg=None"]) == 0
    assert "Learning from 6 unlabelled images, of 12 in the footage. Left out 0" in log(tmp_path)
    assert all((mask[:24] == 8).all() and (mask[24:] == 255).all() for mask in masks(tmp_path))
    assert 0.25 <= runs.scalars(tmp_path)[-1]["pixels_kept"] <= 0.75


@MODELS.register_module("BalancedTeacher", force=True)
def balanced_teacher(power):
    """Close calls between all classes, whose order is the reverse of the student's."""
    torch.manual_seed(0)
    teacher = mt.Predictor(nn.Conv2d(3, 19, 1), mt.Predictor(Width(), "cityscapes").classes[::-1], mean=0.5, std=0.2)
    if power:
        head = dict(loss_decode=[dict(type="BalancedCrossEntropyLoss", power=power)])
        teacher.record = ModelRecord(config=dict(model=dict(decode_head=head)))
    return teacher


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_half_of_a_balanced_teachers_class_weights_is_taken_back(root, tmp_path, power):
    image = root / "footage/stills/20.png"
    options = {"unlabelled.teacher": dict(type="BalancedTeacher", power=power), "unlabelled.photos": str(image)}
    mt.train(root / "student.py", tmp_path / "work", data_root=root / "streets", options=dict(options, val_cfg=None))
    streets = layouts.cityscapes(tmp_path / "streets", dict(train=4), labels=["labelTrainIds"])
    labels = [np.array(Image.open(path)) for path in streets.glob("gtFine/train/*/*")]
    pixels = np.bincount(np.ravel(labels), minlength=256)[:19, None, None]
    probabilities = balanced_teacher(power).probabilities(image)[::-1]
    expected = (probabilities * (pixels / pixels.sum() + 0.002) ** (power / 2)).argmax(0)
    assert (masks(tmp_path / "work")[0] == expected).mean() > 0.998
    assert ((expected != probabilities.argmax(0)).mean() > 0.02) == bool(power)


def test_a_teacher_labels_at_its_own_scale(root, tmp_path):
    options = ["unlabelled.teacher.scale=(128,96)", f"unlabelled.photos={root / 'footage/stills'}"]
    assert train(root, tmp_path, options=[*options, "unlabelled.batch_size=8"]) == 0
    model = mt.load(tmp_path)
    assert (model.segment(texture(20)) == 128 // 8).mean() > 0.5
    assert {mask.shape for mask in masks(tmp_path)} == {(48, 64)}


@pytest.mark.parametrize("augment", [None, True])
def test_footage_keeps_its_colours_unless_asked(root, tmp_path, augment, monkeypatch):
    batches, loss = [], TapAdlEncoderDecoder.loss
    monkeypatch.setattr(TapAdlEncoderDecoder, "loss", lambda self, x, y: batches.append(x) or loss(self, x, y))
    layouts.save(np.full((48, 64, 3), 32, np.uint8), tmp_path / "night.png")
    options = {"unlabelled.photos": str(tmp_path / "night.png"), "unlabelled.augment": augment, "val_cfg": None}
    options |= {"model.type": "TapAdlEncoderDecoder", "model.data_preprocessor.batch_augments": [dict(type="Light")]}
    mt.train(root / "student.py", tmp_path / "work", data_root=root / "streets", options=options)
    assert all((batch[2:] == (32 - 128) / 64).all() for batch in batches) == (not augment)


def test_a_killed_distillation_resumes_bit_for_bit_even_without_its_masks(root, tmp_path):
    work = shutil.copytree(root / "finished", tmp_path / "work", ignore=shutil.ignore_patterns("*iter_8.pth"))
    lost, *kept = sorted(work.glob("pseudo_labels/masks_*/*.png"))
    lost.unlink()
    written = [path.stat().st_mtime_ns for path in kept]
    assert train(root, work, "--resume") == 0
    runs.assert_same_state(work / "iter_8.pth", root / "finished/iter_8.pth")
    assert [path.stat().st_mtime_ns for path in kept] == written


def test_two_ranks_share_the_labelling(root, tmp_path):
    unlabelled = dict(teacher=str(root / "finished"), photos=str(root / "footage"))
    (tmp_path / "two.py").write_text(f"_base_ = [{str(runs.SEGMENTOR)!r}]\nunlabelled = {unlabelled!r}\n")
    assert runs.train_ranks(2, tmp_path / "two.py", root / "streets", tmp_path / "work") == [(0, "")] * 2
    teacher = mt.load(root / "finished")
    expected = teacher.segment(root / "footage/stills/20.png")
    assert len(masks(tmp_path / "work")) == 12
    assert any(np.array_equal(mask, expected) for mask in masks(tmp_path / "work"))
    labelled = sorted(map(str, root.glob("streets/leftImg8bit/train/*/*")))
    assert mt.load(tmp_path / "work").seen(labelled)["teacher"] == labelled


def test_frames_around_a_scored_one_are_left_out_though_it_was_not_sampled(tmp_path):
    video = film(tmp_path / "drive.mp4", map(texture, range(100)))
    scored = layouts.save(texture(52), tmp_path / "scored.jpg")
    frames, total, left_out = sample_footage([video], 10, [str(scored)], tmp_path / "frames")
    assert (frames, total, left_out) == ([(0, number) for number in (5, 15, 25, 75, 85, 95)], 100, 4)
    assert sorted((tmp_path / "frames").iterdir()) == [frame_path(tmp_path / "frames", *frame) for frame in frames]
    assert np.abs(np.array(Image.open(frame_path(tmp_path / "frames", 0, 15)), int) - texture(15)).mean() < 15


def test_images_around_a_resized_copy_of_a_scored_one_are_left_out(tmp_path):
    files = [str(layouts.save(texture(n), tmp_path / f"{'ab'[n // 6]}/{n}.png")) for n in range(9)]
    Image.fromarray(texture(4)).resize((128, 96)).save(tmp_path / "scored.jpg")
    sample = sample_footage(files, 2000, [str(tmp_path / "scored.jpg")], tmp_path / "frames")
    assert [index for index, _ in sample.frames] == [0, 1, 6, 7, 8]
    assert sample.left_out == 4


@pytest.mark.parametrize(("name", "reason"), [("cut.mp4", "damaged"), ("empty", "holds no image"), ("no", "not exist")])
def test_bad_footage_is_named(root, tmp_path, name, reason):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.mp4").write_bytes((root / "footage/drive.mp4").read_bytes()[:3000])
    error = train(root, tmp_path / "work", options=[f"unlabelled.photos={tmp_path / name}"])
    assert name in error and reason in error


def test_a_teacher_that_knows_other_classes_is_refused_before_any_frame_is_written(root, tmp_path):
    MODELS.register_module("TwoClasses", force=True, module=lambda: mt.Predictor(torch.nn.Conv2d(3, 2, 1), ["a", "b"]))
    assert "has no class 'road'" in train(root, tmp_path, options=["unlabelled.teacher.type=TwoClasses"])
    assert not (tmp_path / "pseudo_labels").exists()
