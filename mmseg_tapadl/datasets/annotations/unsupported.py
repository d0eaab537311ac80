"""Recognising the exports that are not read, so that an error can say which to choose in their place."""

from mmseg_tapadl.datasets.annotations.json_files import read_bytes
from mmseg_tapadl.datasets.annotations.tree import Tree
from mmseg_tapadl.datasets.search import evenly_spaced

# A file's suffix, what its start holds, what it is then, and what to do.
_KINDS = [
    (".xml", [b"<annotations", b"<version>"], "CVAT XML", 'In CVAT, export as "Segmentation mask 1.1" or "COCO 1.0".'),
    (".xml", [b"<annotation", b"<bndbox>"], "Pascal VOC boxes", "Label outlines, and export them as COCO JSON."),
    (".names", [], "Darknet's YOLO boxes", "Export the labels as Ultralytics YOLO segmentation or COCO JSON."),
    (".json", [b'"classes"', b'"shape"'], "Supervisely's own format", "In Supervisely, export as COCO."),
    (".json", [b'"objects"', b'"classTitle"'], "Supervisely's own format", "In Supervisely, export as COCO."),
    (".json", [b'"from_name"', b'"to_name"'], "Label Studio's own JSON", "In Label Studio, export as COCO."),
    (".json", [b'"shape_attributes"'], "VIA's own JSON", "In VIA, export the annotations in COCO format."),
]


def name_unsupported(tree: Tree) -> str | None:
    """A message for the first such file."""
    for suffix, marks, title, cure in _KINDS:
        files = tree.label_files(suffix)
        for path in (files[index] for index in evenly_spaced(len(files), 20)):
            if all(map(read_bytes(path, 2**16).__contains__, marks)):
                return f"{path} holds labels as {title}, which cannot be read. {cure}"
    return None
