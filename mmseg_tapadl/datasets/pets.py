"""Oxford-IIIT Pet as cat against dog. MMPretrain's `OxfordIIITPet` reads the same files as 37 breeds."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.registry import DATASETS

from mmseg_tapadl.datasets.class_folders import ClassFolders, Listing
from mmseg_tapadl.errors import InputError

_LABELS = {"1": 0, "2": 1}


@DATASETS.register_module()
class OxfordPetSpecies(ClassFolders):
    """`<data_root>/images/*.jpg`, as `<data_root>/annotations/<split>.txt` lists them. Splits: trainval and test."""

    def find(self) -> tuple[Path, Sequence[str], Listing]:
        path, listing = Path(self.data_root, "annotations", f"{self.split}.txt"), []
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"{path} cannot be read ({error}). --data-root must hold images and annotations."
            ) from None
        for number, fields in enumerate(map(str.split, lines), 1):
            if not fields or fields[0].startswith("#"):
                continue
            if len(fields) != 4 or fields[2] not in _LABELS:
                raise InputError(f"Line {number} of {path} must be `<image> <class> <species, 1 or 2> <breed>`.")
            listing.append((f"{fields[0]}.jpg", _LABELS[fields[2]]))
        if not listing:
            raise InputError(f"{path} lists no image. Unpack annotations.tar.gz again.")
        return Path(self.data_root, "images"), ("cat", "dog"), listing
