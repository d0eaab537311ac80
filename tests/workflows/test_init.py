import json
import shutil
import unicodedata
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmseg_tapadl.cli import main
from mmseg_tapadl.datasets import read_photo
from mmseg_tapadl.datasets.check import check_training_data
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import read_result
from mmseg_tapadl.workflows.init.models import MODELS
from tests import exporters, layouts
from tests.exporters import scenes, write
from tests.layouts import CLASSES, save
from tests.workflows.inits import init, labels, names, samples

pytestmark = pytest.mark.usefixtures("here")

SPLIT = scenes(train=["0", "1", "2", "é 3"], val=["0", "1"])
IGNORE_GAPS = ("--unlabelled", "ignore")
WRITERS = {
    "masks": exporters.masks,
    "split first": partial(exporters.masks, photos="{}/images", labels="{}/labels"),
    "same folder": partial(exporters.masks, photos="{}", labels="{}", ending="_mask"),
    "joined words": partial(exporters.masks, photos="{}_images", labels="{}_masks"),
    "cvat": exporters.cvat,
    "voc": exporters.voc,
    "coco from cvat": exporters.coco,
    "coco from roboflow": partial(exporters.coco, file="{}/_annotations.coco.json", photos="{}"),
    "coco from windows": partial(exporters.coco, file="{}.json", stated="C:\\Users\\me\\upload\\{}.PNG"),
    "labelme": exporters.labelme,
    "labelme embedded": partial(exporters.labelme, embedded=True),
}


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    write(path, content)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("layout", WRITERS)
def test_export_gives_the_same_photos_and_labels(layout, data):
    before = contents(WRITERS[layout](data / "unpacked", SPLIT))
    cfg = init(data, *IGNORE_GAPS * layout.startswith(("cvat", "coco", "labelme")))
    assert check_training_data(cfg).classes == list(CLASSES)
    for split in ("train", "val"):
        expected = [row for row in SPLIT if row[0] == split]
        assert np.array_equal(labels(cfg, split), [row[3] for row in expected])
        photos = [read_photo(info["img_path"])[..., ::-1] for info in samples(cfg, split).infos]
        assert np.array_equal(photos, [row[2] for row in expected])
    assert contents(data) == before


def test_export_is_trained_scored_and_reported_like_plain_folders(data, tmp_path, monkeypatch):
    rows = scenes(train=["day/0", "night/1", "day/2", "night/3"], val=["day/4", "night/5"])
    init(exporters.coco(data, rows), *IGNORE_GAPS)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    main(["train", "../my.py", "--cfg-options", "train_cfg.max_iters=2", "train_cfg.val_interval=2"])
    (checkpoint,) = Path("work_dirs/my").glob("best_mean_mIoU_*.pth")
    main(["test", "../my.py", str(checkpoint)])
    main(["report", "work_dirs/my", "--out", "report.html"])
    assert "night" in Path("report.html").read_text("utf-8")
    init(exporters.masks(tmp_path / "plain", rows, labels="annotations/{}"))
    main(["test", "my.py", str(checkpoint), "--work-dir", "plain"])
    exported, plain = (read_result(folder)["clean"] for folder in ("work_dirs/my", "plain"))
    assert list(exported["conditions"]) == ["day", "night"]
    assert (exported["mIoU"], exported["conditions"]) == (plain["mIoU"], plain["conditions"])


@pytest.mark.parametrize("model", MODELS)
def test_each_model_gets_the_classes_and_a_crop_that_fits(model, data):
    cfg = init(exporters.cvat(data, SPLIT), *IGNORE_GAPS, model=model)
    assert (cfg.model.decode_head.num_classes, cfg.palette[0]) == (5, [128, 64, 128])
    item = Samples(cfg.train_dataloader.dataset)
    assert max(item.finish(item.photo(0))["inputs"].shape[1:]) <= cfg.model.data_preprocessor.size[0] <= cfg.scale[1]


def test_scale_follows_the_photos():
    assert MODELS["dinov2"].fit([(4000, 3000), (3000, 4000), (64, 48)]) == ((1036, 777), 518)
    assert MODELS["dinov2"].fit([(640, 480)]) == ((640, 480), 476)


def test_class_names_stay_text(data):
    odd = ['a"); raise SystemExit #', "{{ fileDirname }} {{$HOME:x}} {{_base_.x}}", "c:\\new 'é'", "two\nlines", "7"]
    assert init(exporters.coco(data, SPLIT, odd), *IGNORE_GAPS).classes == odd


def test_existing_file_is_kept(data):
    write(Path("my.py"), "mine")
    with pytest.raises(SystemExit, match=r"my\.py exists.*--overwrite"):
        main(["init", str(exporters.masks(data, SPLIT)), "--out", "my.py"])
    assert Path("my.py").read_text() == "mine"


def test_published_set_keeps_its_reader(data):
    cfg = init(layouts.cityscapes(data))
    assert (cfg.data.type, len(cfg.classes), len(samples(cfg, "train"))) == ("CityscapesFolders", 19, 4)


@pytest.mark.parametrize(
    ("values", "flags", "classes", "expected"),
    [
        ([0, 255], [], ["background", "foreground"], [0, 1]),
        ([0, 1], ["--classes", "road"], ["background", "road"], [0, 1]),
        ([0, 1, 255], ["--classes", "a", "b"], ["a", "b"], [0, 1, 255]),
        ([0, 128, 255], [], ["0", "128", "255"], [0, 1, 2]),
        ([0, 2, 255], ["--classes", "a", "b", "c"], ["a", "b", "c"], [0, 2, 255]),
        ([0, 1, 2], ["--classes", "a", "b", "--ignore", "0"], ["a", "b"], [255, 0, 1]),
        ([0, 1, 2], ["--classes", "void", "a", "b", "--ignore", "void"], ["a", "b"], [255, 0, 1]),
        ([(0, 0, 0), (255, 0, 9)], [], ["background", "#ff0009"], [0, 1]),
    ],
)
def test_masks_without_a_legend(values, flags, classes, expected, data):
    bands = np.tile(np.arange(64) * len(values) // 64, (48, 1))
    rows = [(*row[:3], np.array(values, np.uint8)[bands]) for row in SPLIT]
    cfg = init(exporters.masks(data, rows, classes=None), *flags)
    assert check_training_data(cfg).classes == classes
    assert np.array_equal(labels(cfg)[0], np.array(expected)[bands])


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [([0, 1, 3, 3] * 16, ["--classes", *"abc"], "holds the value 3"), ([0] * 32 + [255] * 32, [], "smoothed edges")],
)
def test_masks_in_doubt_are_refused(row, flags, message, data):
    mask = np.tile(np.array(row, np.uint8), (48, 1))
    if not flags:
        mask[:, 32] = np.arange(100, 148)
    with pytest.raises(InputError, match=message):
        init(exporters.masks(data, [(*each[:3], mask) for each in SPLIT], classes=None), *flags)


def test_roboflows_table_of_values(data):
    exporters.masks(data, SPLIT, None, "{}", "{}", "_mask")
    for split in ("train", "val"):
        write(
            data / split / "_classes.csv",
            "Pixel Value, Class\n" + "\n".join(f"{n}, {c}" for n, c in enumerate(CLASSES)),
        )
    cfg = init(data)
    assert cfg.classes == list(CLASSES)
    assert np.array_equal(labels(cfg, "val")[0], SPLIT[4][3])


def test_vocs_names_are_for_vocs_photos_only(data, tmp_path):
    assert init(exporters.voc(tmp_path / "VOC2012", SPLIT, None)).classes == list("01234")
    cfg = init(exporters.voc(data, scenes(all=[f"2007_00003{n}" for n in range(5)]), None))
    assert (cfg.classes[:2], cfg.palette[15], len(cfg.data.absent_classes)) == (
        ["background", "aeroplane"],
        [192, 128, 128],
        16,
    )


@pytest.mark.parametrize("layout", ["cvat", "coco from cvat", "labelme"])
def test_unlabelled_pixels(layout, data):
    objects = [(*row[:3], np.where(row[3] < 2, row[3], 255).astype(np.uint8)) for row in SPLIT]
    cfg = init(WRITERS[layout](data, objects, CLASSES[:2]))
    assert cfg.classes == ["background", "road", "building"]
    assert np.array_equal(labels(cfg, "val")[0], objects[4][3] + np.uint8(1))
    assert np.array_equal(labels(init(data, "--unlabelled", "ignore"), "val")[0], objects[4][3])


def test_background_that_was_drawn_stays_a_class(data):
    cfg = init(exporters.coco(data, SPLIT, ["Background", *CLASSES[1:]]), "--unlabelled", "ignore", "--ignore", "car")
    assert cfg.classes == ["Background", *CLASSES[1:4]]
    assert np.array_equal(labels(cfg, "val")[0], np.where(SPLIT[4][3] == 4, 255, SPLIT[4][3]))
    with pytest.raises(InputError, match="--ignore names cra"):
        init(data, "--ignore", "cra")


def test_cvat_tasks_without_photos_are_matched_by_name(data, tmp_path):
    day, night = scenes(all="012"), scenes(all="345")
    exporters.cvat(data / "day", day)
    turned = [(*row[:3], np.where(row[3] < 5, 4 - row[3], 255)) for row in night]
    exporters.cvat(data / "night", turned, CLASSES[::-1])
    for task in ("day", "night"):
        shutil.copytree(data / task / "JPEGImages", tmp_path / "shots", dirs_exist_ok=True)
        shutil.rmtree(data / task / "JPEGImages")
    with pytest.raises(InputError, match=r"--photos\. 6 files"):
        init(data)
    assert np.array_equal(labels(init(data, "--photos", "shots", *IGNORE_GAPS)), [row[3] for row in day + night])


@pytest.mark.parametrize("layout", ["masks", "voc"])
def test_numbers_under_another_list_of_names_are_refused(layout, data, tmp_path):
    dataset = init(WRITERS[layout](data, SPLIT)).val_dataloader.dataset
    night = WRITERS[layout](tmp_path / "night", SPLIT, CLASSES[::-1])
    with pytest.raises(InputError, match="would be misread"):
        Samples(dict(dataset, data_root=str(night)))
    assert len(Samples(dict(dataset, data_root=str(WRITERS[layout](night, SPLIT))))) == 2


def test_voc_folders_side_by_side_need_one_list(data):
    exporters.voc(data / "day", scenes(all="012"))
    exporters.voc(data / "night", scenes(all="345"), CLASSES[::-1])
    with pytest.raises(InputError, match="list their classes differently"):
        init(data)


def test_lists_as_windows_and_macos_save_them(data):
    exporters.cvat(data, SPLIT, ["a: b", *CLASSES[1:]])
    write(data / "ImageSets/Segmentation/trainval.txt", "train0\nval0")
    for path in data.rglob("*.txt"):
        text = unicodedata.normalize("NFD", path.read_text("utf-8"))
        path.write_bytes(f"{text}\n\n".replace("\n", "\r\n").encode("utf-8-sig"))
    save(SPLIT[0][2], data / "SegmentationClass/@eaDir/thumb.png")
    cfg = init(data, *IGNORE_GAPS)
    assert (cfg.classes[0], len(names(cfg, "train")), len(names(cfg, "val"))) == ("a: b", 4, 2)


def _paint(root):
    for name in ("train1", "val0"):
        save(np.full((48, 64, 3), 9, np.uint8), root / f"SegmentationClass/{name}.png")


def _mistype(root):
    for name in ("train/1", "val/0"):
        edit(root / f"{name}.json", lambda file: file["shapes"][0].update(label="raod"))


def _renumber(root):
    for name in ("train", "val"):
        edit(root / f"annotations/instances_{name}.json", lambda file: file["annotations"][0].update(category_id=99))


def _lose(*paths):
    return lambda root: [(root / path).unlink() for path in paths]


def _turn(root):
    exif = Image.Exif()
    exif[274] = 6
    for name in ("train/1", "val/0"):
        Image.fromarray(SPLIT[0][2]).save(root / f"images/{name}.png", exif=exif)


def _cut(name):
    return lambda root: write(root / name, (root / name).read_text()[:200])


@pytest.mark.parametrize(
    ("layout", "damage", "message"),
    [
        ("cvat", _paint, r"train1\.png holds the colour \(9, 9, 9\).* 2 files"),
        ("cvat", _lose("JPEGImages/train1.png", "JPEGImages/val1.png"), r"train1\.png labels, is missing.* 2 files"),
        ("cvat", lambda root: write(root / "labelmap.txt", "a:1,2,3::\nb:1,2,3::"), "both a and b"),
        ("cvat", lambda root: write(root / "labelmap.txt", "a:1,2,3::\nb:1,2::"), r"Line 2 of .*labelmap\.txt"),
        ("voc", _lose("SegmentationClass/val1.png"), r"val1\.png is missing, but .*val\.txt lists it"),
        ("voc", lambda root: write(root / "ImageSets/Segmentation/val.txt", "val0\nval1\ntrain0"), "train0 is in both"),
        ("voc", lambda root: write(root / "ImageSets/Segmentation/val.txt", "val0\nval0"), "Line 2 .* second time"),
        ("voc", lambda root: write(root / "ImageSets/Segmentation/val.txt", "val0"), r"gives .*val1\.png a split"),
        ("coco from cvat", lambda root: write(root / "annotations/instances_val.json", ""), "is not a whole JSON"),
        ("masks", _lose("masks/train/0.png", "masks/val/1.png"), r"mask of .*0\.png is missing.* 2 files"),
        ("masks", _turn, r"is 64 × 48, but its image .* is 48 × 64.* 2 files"),
        ("masks", lambda root: write(root / "classes.txt", "a\nb\nc\nd"), r"holds the value 4.* files have"),
        ("coco from cvat", _turn, r"is 64 × 48, but its image .* is 48 × 64.* 2 files"),
        ("coco from cvat", _renumber, r"json, for 0\.png, .* unknown class 'category_id 99'.* 2 files"),
        ("coco from cvat", _lose("images/val/0.png", "images/train/2.png"), r"2\.png, which .* is missing.* 2 files"),
        ("coco from cvat", _cut("annotations/instances_val.json"), r"instances_val\.json is not a whole JSON"),
        ("labelme", _mistype, r"0\.json, for 0\.png, .* unknown class 'raod'.* 2 files"),
        ("labelme", _lose("val/0.png", "val/1.png"), r"0\.json labels, is missing.* 2 files"),
        ("labelme", _cut("val/1.json"), r"1\.json is not a whole JSON"),
    ],
)
def test_bad_export_is_named_and_counted(layout, damage, message, data):
    damage(WRITERS[layout](data, SPLIT))
    with pytest.raises(InputError, match=message):
        init(data)
    assert not Path("my.py").exists()


def test_photo_that_its_exif_tag_turns_is_labelled_upright(data):
    exporters.coco(data, SPLIT)
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(SPLIT[4][2])).save(data / "images/val/0.png", exif=exif)
    val = samples(init(data), "val")
    assert np.array_equal(val.photo(0)["img"][..., ::-1], SPLIT[4][2])


def test_split_is_the_same_in_every_format_and_keeps_videos_whole(tmp_path):
    rows = scenes(all=[f"{light}/drive{drive}_{n}" for light in ("day", "night") for drive in "abc" for n in (1, 2)])
    held = []
    for layout in ("masks", "cvat", "coco from cvat", "labelme"):
        Path("my.holdout.json").unlink(missing_ok=True)
        cfg = init(WRITERS[layout](tmp_path / layout.replace(" ", ""), rows))
        held.append(names(cfg, "val"))
    assert held[1:] == held[:-1]
    shutil.copytree(tmp_path / "labelme", tmp_path / "moved/deeper")
    moved = Samples(dict(cfg.val_dataloader.dataset, data_root=tmp_path / "moved"))
    assert {info["name"] for info in moved.infos} == held[0]
    assert not {name[:-6] for name in held[0]} & {name[:-6] for name in names(cfg, "train")}
    assert {name: len(own) for name, own in samples(cfg, "val").conditions.items()} == dict(day=2, night=2)
    exporters.labelme(tmp_path / "labelme", scenes(all=[f"day/more{drive}_1" for drive in "abcdef"]))
    assert {name for name in names(cfg, "val") if "more" not in name} == held[0]


def test_conditions_by_file_name_or_as_given(data):
    exporters.masks(data, scenes(train=["a_day_1", "a_night_1"], val=["b_day_1", "night2", "c_night"]))
    assert samples(init(data), "val").conditions == dict(day=[0], night=[1, 2])
    assert samples(init(data, "--conditions", "lab=b_*"), "val").conditions == dict(lab=[0], other=[1, 2])
    assert samples(init(data, "--conditions"), "val").conditions == {}
    with pytest.raises(InputError, match="condition rain"):
        init(data, "--conditions", "rain")
