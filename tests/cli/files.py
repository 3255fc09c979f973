"""Photos for `connnet predict`, and reading what it wrote."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from conn_mask_rcnn.datasets.scenes import generate_scene
from tests.samples import save


def add_photos(*names):
    """Each of another width, by which its results can be told."""
    for index, name in enumerate(names):
        save(Path(name), generate_scene(index, 64, 60 + index)[0])


def files_in(folder):
    paths = Path(folder).rglob("[!.]*.*")
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def pixels(path):
    with Image.open(path) as image:
        return np.array(image)


def listed(path):
    return json.loads(Path(path).read_text())
