"""What a run measures with: its options, and the photos that it generates or is given."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from conn_mask_rcnn.datasets.layouts import Kind
from conn_mask_rcnn.datasets.scenes import generate_scene
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.listing import list_images
from conn_mask_rcnn.parallel import map_in_threads

# Typical heights: a research dataset's photo, and one from the web.
SMALL, LARGE = 300, 1200
_DISTINCT_FILES = 64


def scene(seed: int, height: int, *, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A photo and its labels: 4:3 if `exact`, and else near that height and up to 3:2."""
    rng = np.random.default_rng(seed)
    scale, aspect = (1, 4 / 3) if exact else rng.uniform((0.8, 4 / 3), (1.2, 3 / 2))
    return generate_scene(seed, round(height * scale), round(height * scale * aspect))


@dataclass(frozen=True)
class Labelled:
    images: Path
    masks: Path
    kind: Kind
    origin: str

    def __str__(self) -> str:
        return f"{len(list_images(self.images)):,} {self.origin}"


@dataclass(frozen=True)
class Workload:
    """`models` maps a zoo name to itself or to a file, and an R-CNN config to its weights or ""."""

    scratch: Path
    device: str
    models: dict[str, str]
    duts: Path | None = None
    objects_set: str | None = None
    instances_set: str | None = None
    quick: bool = False
    mattes: Path | None = None
    davis: Path | None = None

    @property
    def place(self) -> str:
        return "CPU" if self.device == "cpu" else "GPU"

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 5

    def count(self, full: int) -> int:
        """How many of something a measurement takes: a fiftieth in a quick run."""
        return max(2, full // 50) if self.quick else full

    def photos(self, count: int, height: int, *, exact: bool = False) -> list[np.ndarray]:
        seeds = range(self.count(count))
        return list(map_in_threads(lambda seed: scene(seed, height, exact=exact)[0], seeds))

    def scene_files(self, count: int, height: int = SMALL, *, exact: bool = False) -> Labelled:
        """JPEG photos with PNG instance masks. In a large set they repeat."""
        folder = self.scratch / f"scenes-{count}-{height}-{exact}"
        files = Labelled(folder / "images", folder / "masks", "instances", "generated photos")

        def paths(index: int) -> tuple[Path, Path]:
            return files.images / f"{index:05d}.jpg", files.masks / f"{index:05d}.png"

        def write(index: int) -> None:
            for pixels, path in zip(scene(index, height, exact=exact), paths(index), strict=True):
                Image.fromarray(pixels).save(path, quality=90)

        if not folder.exists():
            files.images.mkdir(parents=True)
            files.masks.mkdir()
            list(map_in_threads(write, range(min(count, _DISTINCT_FILES))))
            for index in range(_DISTINCT_FILES, count):
                for source, copy in zip(paths(index % _DISTINCT_FILES), paths(index), strict=True):
                    shutil.copyfile(source, copy)
        return files

    def duts_or_scenes(self, part: str, count: int) -> Labelled:
        """`count` photos of DUTS's part "TR" or "TE", or generated ones without the release."""
        count = self.count(count)
        if self.duts is None:
            return self.scene_files(count)
        images, masks = (_find(self.duts, f"DUTS-{part}-{kind}") for kind in ("Image", "Mask"))
        photos, origin = list_images(images), f"photos of DUTS-{part}"
        if count >= len(photos):
            return Labelled(images, masks, "binary", origin)
        folder = self.scratch / f"duts-{part}-{count}"
        sample = Labelled(folder / "images", folder / "masks", "binary", origin)
        sample.images.mkdir(parents=True, exist_ok=True)
        sample.masks.mkdir(exist_ok=True)
        for photo in photos[:: len(photos) // count][:count]:
            shutil.copy(photo, sample.images)
            shutil.copy(masks / f"{photo.stem}.png", sample.masks)
        return sample


def _find(release: Path, name: str) -> Path:
    for folder in (release / name, *release.glob(f"*/{name}")):
        if folder.is_dir():
            return folder
    raise UserError(f"{release}: there is no {name} in it")
