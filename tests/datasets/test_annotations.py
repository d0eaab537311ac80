import numpy as np
import pytest

from mmseg_tapadl.datasets import Exported
from mmseg_tapadl.datasets.annotations.coco import read as read_coco
from mmseg_tapadl.datasets.annotations.tree import Tree
from mmseg_tapadl.datasets.labels import label_identity, load_label
from mmseg_tapadl.errors import InputError
from tests.exporters import encoded, write
from tests.layouts import save

SMALL, LARGE = [4, 4, 8, 4, 8, 8, 4, 8], [0, 0, 20, 0, 20, 10, 0, 10]


def info(root, format, **settings):
    dataset = Exported(str(root), "all", format=format, metainfo=dict(classes=["a", "b"]), **settings)
    return dataset.get_data_info(0)


def counts(root, format, **settings):
    label = load_label(info(root, format, **settings), 2)
    return int((label == 0).sum()), int((label == 1).sum())


def coco(root, *annotations, file_name="images\\a b.png", categories=()):
    """As Label Studio lays it out."""
    save(np.zeros((30, 40, 3), np.uint8), root / "images/a b.png")
    content = dict(
        images=[dict(id=0, file_name=file_name, width=None, height=None)],
        categories=categories or [dict(id=0, name="a"), dict(id=7, name="b")],
        annotations=[dict(image_id=0, category_id=key, **rest) for key, rest in annotations],
    )
    write(root / "result.json", content)
    return root


def labelme(root, *shapes):
    save(np.zeros((30, 40, 3), np.uint8), root / "photos/a.png")
    write(root / "json/a.json", dict(shapes=shapes, imagePath="..\\photos\\a.png", imageHeight=30, imageWidth=40))
    return root


def test_in_coco_the_smaller_shape_wins_and_in_labelme_the_later(tmp_path):
    coco(tmp_path / "c", (7, dict(segmentation=[SMALL])), (0, dict(segmentation=[[1, 1, 9, 9], LARGE])))
    assert counts(tmp_path / "c", "coco") == (184, 16)
    assert counts(tmp_path / "c", "coco", overlap="later") == (200, 0)
    assert counts(tmp_path / "c", "coco", unlabelled="b", rename=dict(b=None)) == (184, 1000)
    assert label_identity(info(tmp_path / "c", "coco")) != label_identity(info(tmp_path / "c", "coco", overlap="later"))
    labelme(tmp_path / "l", dict(label="b", points=SMALL), dict(label="a", points=LARGE))
    assert counts(tmp_path / "l", "labelme") == (21 * 11, 0)
    assert counts(tmp_path / "l", "labelme", overlap="smaller") == (21 * 11 - 25, 25)


def test_box_without_an_outline_needs_a_choice(tmp_path):
    coco(tmp_path, (0, dict(segmentation=[LARGE])), (7, dict(segmentation=[], bbox=[4, 4, 5, 2])))
    with pytest.raises(InputError, match="box of b without an outline"):
        info(tmp_path, "coco")
    assert [counts(tmp_path, "coco", boxes=choice) for choice in ("fill", "ignore")] == [(190, 10), (190, 0)]


def test_roboflows_heading_is_no_class_and_label_studios_path_is_found(tmp_path):
    categories = [dict(id=0, name="all", supercategory="none"), dict(id=1, name="a", supercategory="all")]
    coco(tmp_path, categories=categories, file_name="..\\..\\media\\upload\\4\\a%20b.png")
    export = read_coco(Tree(tmp_path))
    assert (list(export.classes), export.items[0].photo) == (["a"], tmp_path / "images/a b.png")


@pytest.mark.parametrize(
    "outline",
    [
        [[0, 0, 1e12, 0, 5, 5]],
        [[0, 0, 5, 0, 5]],
        dict(size=[30, 40], counts=[5, 5]),
        dict(size=[30, 40], counts="55"),
        dict(size=[30, 40], counts="5PPP9"),
        dict(size=[40, 30], counts=[1200]),
    ],
)
def test_broken_outline_is_refused(outline, tmp_path):
    with pytest.raises(InputError, match=r"result\.json has a shape for a b\.png that cannot be drawn"):
        counts(coco(tmp_path, (0, dict(segmentation=outline))), "coco")


@pytest.mark.parametrize(
    ("kind", "points", "inside", "outside"),
    [
        ("rectangle", [[20, 15], [10, 5]], (10, 15), (9, 15)),
        ("oriented_rectangle", [[10, 5], [15, 10], [10, 15], [5, 10]], (14, 10), (14, 6)),
        ("circle", [[20, 15], [26, 23]], (11, 15), (12, 7)),
        ("line", [[0, 15], [39, 15]], (20, 19), (20, 22)),
        ("linestrip", [[0, 5], [30, 5], [30, 25]], (33, 20), (15, 15)),
        ("point", [[20, 15]], (24, 15), (27, 15)),
        ("mask", [[38.0, 3.0], [40.0, 5.0]], (39, 4), (39, 3)),
    ],
)
def test_labelme_shapes(kind, points, inside, outside, tmp_path):
    shape = dict(label="b", shape_type=kind, points=points, mask=encoded(np.eye(3, dtype=np.uint8)))
    label = load_label(info(labelme(tmp_path, shape), "labelme", unlabelled="a"), 2)
    assert (label[inside[::-1]], label[outside[::-1]]) == (1, 0)
