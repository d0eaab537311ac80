"""CVAT's "Segmentation mask": Pascal VOC's folders, with masks in the colours of `labelmap.txt`."""

from mmseg_tapadl.datasets.annotations import voc
from mmseg_tapadl.datasets.annotations.export import Export, Item
from mmseg_tapadl.datasets.annotations.legends import read_labelmap
from mmseg_tapadl.datasets.annotations.tree import Tree
from mmseg_tapadl.datasets.labels import Colour

TITLE = "CVAT's segmentation masks"


def read(tree: Tree) -> Export | None:
    """Tasks that were exported one by one each have their own label map, and are matched by the classes' names."""
    parts = voc.find_parts(tree)
    if not any((folder / "labelmap.txt").is_file() for folder in parts):
        return None
    items: list[Item] = []
    classes: dict[str, Colour | None] = {}
    for folder, part in parts.items():
        legend = read_labelmap(folder / "labelmap.txt", [item.label for item in part])
        items += [item._replace(content=legend) for item in part]
        classes |= {name: colour for name, colour in legend.colours.items() if name not in classes}
    return Export(items, classes, has_gaps=True)
