"""Data sets that are read as downloaded, and checked as they are read."""

from mmseg_tapadl.datasets.annotations import Exported
from mmseg_tapadl.datasets.class_folders import ClassFolders
from mmseg_tapadl.datasets.configure import set_data_root
from mmseg_tapadl.datasets.cropping import ClassUniformCrop
from mmseg_tapadl.datasets.folders import (
    ACDCFolders,
    CamVidFolders,
    CityscapesFolders,
    GTA5Folders,
    PlainFolders,
    StreetFolders,
)
from mmseg_tapadl.datasets.imagenet import ImageNetFolders
from mmseg_tapadl.datasets.images import read_photo
from mmseg_tapadl.datasets.labels import read_label
from mmseg_tapadl.datasets.pets import OxfordPetSpecies
from mmseg_tapadl.datasets.validation import ValidationSets

__all__ = [
    "ACDCFolders",
    "CamVidFolders",
    "CityscapesFolders",
    "ClassFolders",
    "ClassUniformCrop",
    "Exported",
    "GTA5Folders",
    "ImageNetFolders",
    "OxfordPetSpecies",
    "PlainFolders",
    "StreetFolders",
    "ValidationSets",
    "read_label",
    "read_photo",
    "set_data_root",
]
