"""Shapes cost their own area, and give the masks of COCO's and LabelMe's own tools."""

import base64
import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as run_lengths

from mmseg_tapadl.datasets import Exported
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.errors import InputError
from tests.exporters import encoded, write
from tests.layouts import save

WIDTH, HEIGHT = 97, 61


def label_of(root, format):
    dataset = Exported(str(root), "all", format=format, metainfo=dict(classes=["a", "b"]))
    return load_label(dataset.get_data_info(0), 2)


def coco(root, outlines, width=WIDTH, height=HEIGHT):
    save(np.zeros((height, width), np.uint8), root / "a.png")
    content = dict(
        images=[dict(id=0, file_name="a.png", width=width, height=height)],
        categories=[dict(id=0, name="a"), dict(id=1, name="b")],
        annotations=[dict(image_id=0, category_id=n % 2, segmentation=each) for n, each in enumerate(outlines)],
    )
    write(root / "annotations.json", content)
    return root


def labelme(root, shapes):
    save(np.zeros((HEIGHT, WIDTH), np.uint8), root / "a.png")
    shapes = [dict(shape, label="ab"[n % 2]) for n, shape in enumerate(shapes)]
    write(root / "a.json", dict(shapes=shapes, imagePath="a.png", imageHeight=HEIGHT, imageWidth=WIDTH))
    return root


def scattered(rng, count):
    """Points around a place that may lie on an edge of the image or beyond it."""
    return (rng.uniform(-10, [WIDTH + 10, HEIGHT + 10]) + rng.normal(0, rng.choice([3, 10, 40]), (count, 2))).round(1)


@pytest.mark.parametrize("seed", range(8))
def test_coco_masks_are_those_of_pycocotools(tmp_path, seed):
    rng = np.random.default_rng(seed)
    outlines = [[scattered(rng, 5).ravel().tolist() for _ in range(1 + n % 2)] for n in range(12)]
    masks = [run_lengths.merge(run_lengths.frPyObjects(each, HEIGHT, WIDTH)) for each in outlines]
    outlines[::3] = [dict(mask, counts=mask["counts"].decode()) for mask in masks[::3]]
    expected = np.full((HEIGHT, WIDTH), 255)
    for n in sorted(range(12), key=lambda n: -int(run_lengths.area(masks[n]))):
        expected[run_lengths.decode(masks[n]) > 0] = n % 2
    np.testing.assert_array_equal(label_of(coco(tmp_path, outlines), "coco"), expected)


@pytest.mark.parametrize("seed", range(8))
def test_labelme_masks_are_those_of_one_canvas(tmp_path, seed):
    rng, canvas, shapes = np.random.default_rng(seed), Image.new("L", (WIDTH, HEIGHT), 255), []
    pen = ImageDraw.Draw(canvas)
    for n, kind in enumerate(["circle", "polygon", "linestrip", "mask", "point"] * 2):
        points = scattered(rng, dict(circle=2, point=1, mask=1).get(kind, 4))
        shapes.append(dict(shape_type=kind, points=points.tolist()))
        if kind == "polygon":
            pen.polygon(points.ravel().tolist(), fill=n % 2, outline=n % 2)
        elif kind == "linestrip":
            pen.line(points.ravel().tolist(), fill=n % 2, width=10)
        elif kind == "mask":
            inside = rng.random((23, 31)) > 0.5
            shapes[-1]["mask"] = encoded(inside)
            canvas.paste(n % 2, tuple(map(int, points[0])), Image.fromarray(inside))
        else:
            radius = 5 if kind == "point" else np.linalg.norm(points[1] - points[0])
            pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=n % 2)
    np.testing.assert_array_equal(label_of(labelme(tmp_path, shapes), "labelme"), np.asarray(canvas))


def test_a_small_shape_gets_no_canvas_of_its_own(tmp_path):
    """The label and the table of overlaps take 5 bytes a pixel."""
    coco(tmp_path, [[[n, n, n + 9, n, n + 9, n + 9, n, n + 9]] for n in range(0, 100, 10)], 1000, 1000)
    info = Exported(str(tmp_path), "all", format="coco", metainfo=dict(classes=["a", "b"])).get_data_info(0)
    tracemalloc.start()
    try:
        label = info["label_source"].values(info["seg_map_path"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (label < 2).sum() == 10 * 81 and peak < 5.5 * label.size


@pytest.mark.parametrize("parts, corners", [(1, 40), (10, 4)])
def test_an_outline_that_zigzags_far_beyond_the_image_is_refused(tmp_path, parts, corners):
    zigzag = [[(-1) ** n * 60_000, n] for n in range(corners)]
    with pytest.raises(InputError, match=r"annotations\.json has a shape for a\.png .* 4,800,000 pixels long"):
        label_of(coco(tmp_path, [[np.ravel(zigzag).tolist()] * parts]), "coco")


@pytest.mark.parametrize("side", [9_000, 20_000])
def test_a_huge_labelme_mask_is_refused_by_its_header(tmp_path, side):
    file = io.BytesIO()
    Image.new("1", (1, 1)).save(file, "PNG")
    png = bytearray(file.getvalue())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    shape = dict(shape_type="mask", points=[[0, 0], [side, side]], mask=base64.b64encode(png).decode())
    with pytest.raises(InputError, match=r"a\.json has a shape .* more than the limit"):
        label_of(labelme(tmp_path, [shape]), "labelme")
