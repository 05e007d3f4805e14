"""The course's datasets. `help(data.glosses)` says what a loader returns.

    text      glosses(), pronunciations(), text_file()
    graphs    molecules()
    signals   ct_scan(), ct_slabs(), recordings()
    images    photos(), image_list_file(), photo_folder(), scene_folder(), capstone_folder()
    your own  tidy_coco(annotation_file, image_dir)

Nothing is downloaded. Each call returns new objects, which are yours to change.
"""

from collatelab.learn.data._coco import tidy_coco
from collatelab.learn.data._images import (
    capstone_folder,
    image_list_file,
    photo_folder,
    photos,
    scene_folder,
)
from collatelab.learn.data._molecules import ELEMENTS, molecules
from collatelab.learn.data._pronunciations import pronunciations
from collatelab.learn.data._signals import RECORDING_CLASSES, ct_scan, ct_slabs, recordings
from collatelab.learn.data._text import glosses, text_file

# The sub-folders of datasets/ that each loader reads, so that a handout carries only those.
FOLDERS: dict[str, tuple[str, ...]] = {
    "capstone_folder": ("capstone",),
    "ct_scan": ("ct",),
    "ct_slabs": ("ct",),
    "glosses": ("glosses",),
    "image_list_file": ("photos",),
    "molecules": ("molecules",),
    "photo_folder": ("photos",),
    "photos": ("photos",),
    "pronunciations": ("pronunciations",),
    "recordings": ("recordings",),
    "scene_folder": ("scenes",),
    "text_file": ("glosses",),
}

__all__ = [
    "ELEMENTS",
    "FOLDERS",
    "RECORDING_CLASSES",
    "capstone_folder",
    "ct_scan",
    "ct_slabs",
    "glosses",
    "image_list_file",
    "molecules",
    "photo_folder",
    "photos",
    "pronunciations",
    "recordings",
    "scene_folder",
    "text_file",
    "tidy_coco",
]
