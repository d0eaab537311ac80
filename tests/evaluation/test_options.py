"""Every option of every benchmark either changes its identity or is marked as harmless."""

import shutil

import pytest

from mmseg_tapadl.benchmarks.options import declared
from mmseg_tapadl.benchmarks.table import BENCHMARKS
from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import evaluate
from mmseg_tapadl.evaluation.scoring import check_benchmark, full_identity
from tests import classifiers, layouts, segmentors

FOG = dict(corruptions=["fog"], severities=[1])
# For each option a value that none of the benchmarks below starts from. A path is below the folder of the data.
OTHER = dict(
    split="train",
    max_images=1,
    bit_depth=12,
    tta=True,
    amp=True,
    amp_dtype="bfloat16",
    compile=True,
    protocol="severity-5",
    corruptions=["snow"],
    severities=[2],
    seed=1,
    share=1.0,
    draw=1,
    attacks=["pgd"],
    radii=[3],
    norm="l2",
    steps=3,
)
# One name of each class, with the options that it starts from and those whose other value is its own.
CASES = {
    ("segmentation", "clean"): ({}, {}),
    ("segmentation", "corruptions"): (FOG | dict(protocol="quick"), dict(channel_order="rgb")),
    ("segmentation", "low-light"): (dict(severities=[1]), {}),
    ("segmentation", "adversarial"): ({}, dict(protocol="sea")),
    ("classification", "clean"): ({}, {}),
    ("classification", "corruptions"): (FOG, dict(channel_order="bgr")),
    ("classification", "imagenet-c"): (FOG, {}),
    ("classification", "imagenet-a"): ({}, {}),
    ("classification", "imagenet-r"): ({}, {}),
    ("classification", "imagenet-p"): (dict(corruptions=["tilt"]), {}),
}


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    """For each benchmark's name, two data roots with different images."""
    found = {}
    for count in 2, 3:
        root = tmp_path_factory.mktemp("data")
        layouts.cityscapes(root / "city", dict(train=1, val=count))
        for folder in ("val", "train", "c/fog/1", "c/fog/2", "c/snow/1"):
            classifiers.class_folders(root / folder, count=count + (folder == "train"))
        classifiers.class_folders(root / "a", classifiers.SHARED, count)
        for name in ("tilt", "snow"):
            for number in range(count):
                classifiers.video(root / "p" / name / classifiers.WNIDS[0] / f"{number}.mp4", [0, 1])
        places = {"city": "city", "imagenet-c": "c", "imagenet-a": "a", "imagenet-r": "a", "imagenet-p": "p", "": ""}
        for name, place in places.items():
            found.setdefault(name, []).append(root / place)
    return found


def test_every_class_has_a_case():
    classes = {maker.func for makers in BENCHMARKS.values() for maker in makers.values()}
    ours = {kind for kind in classes if kind.__module__.startswith("mmseg_tapadl.")}
    assert ours == {BENCHMARKS[task][name].func for task, name in CASES}


@pytest.mark.parametrize(("task", "name"), CASES)
def test_an_option_changes_the_identity_unless_it_is_harmless(task, name, roots, tmp_path):
    segments = task == "segmentation"
    cfg = segmentors.config() if segments else classifiers.config(None, allow_missing=True)
    root, other_root = roots["city"] if segments else roots.get(name, roots[""])
    start, own = CASES[task, name]
    start, other = dict(start, data_root=root), OTHER | own | dict(data_root=other_root)
    options = declared(BENCHMARKS[task][name].func.Options)
    if "reference" in options:
        evaluate(cfg, segmentors.trained(), tmp_path / "reference", name, quiet=True, **start)
        main(
            [
                "corrupt",
                "--data-root",
                str(root),
                "--out",
                str(tmp_path / "copy"),
                "--corruptions",
                "fog",
                "--severities",
                "1",
                "--workers",
                "0",
            ]
        )
        shutil.move(tmp_path / "copy/corruptions.json", tmp_path)  # with it, the pixels are known to be the same
        other |= dict(reference=tmp_path / "reference", stored=tmp_path / "copy")

    def identity(**changes):
        return full_identity(dict(config={}), check_benchmark(cfg, name, **start | changes))

    usual = identity()
    assert [key for key, each in options.items() if not each.harmless and identity(**{key: other[key]}) == usual] == []
    harmless = dict(allow_test_photos=True, show_dir="shown", batch_size=3, workers=1)
    assert identity(**{key: harmless[key] for key, each in options.items() if each.harmless}) == usual
