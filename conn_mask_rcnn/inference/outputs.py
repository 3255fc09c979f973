"""The names and formats of prediction files, shared by `connnet predict` and the evaluators."""

import json
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.data.coco import IMAGE_LIST, RESULT_LIST
from conn_mask_rcnn.files import atomic_path, write_atomically

_MAX_COPIED_BYTES = 300_000_000
_TO_OPENCV_ORDER = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}


def relative_names(photos: Sequence[str | Path]) -> list[Path]:
    """Each photo's path from the deepest folder that holds them all, or else from its drive."""
    paths = [os.path.abspath(photo) for photo in photos]  # noqa: PTH100 (resolve() follows links)
    if len({os.path.splitdrive(path)[0].lower() for path in paths}) > 1:
        return [Path(path.replace(":", "").lstrip(os.sep)) for path in paths]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])  # noqa: PTH120
    return [Path(path[len(root) :].lstrip(os.sep)) for path in paths]


def png_names(names: Sequence[Path], in_use: Iterable[str] = ()) -> list[Path]:
    """A PNG name of its own for each: `a.png`, or `a.jpg.png` where photos share a stem."""
    short = [name.with_suffix(".png") for name in names]
    long = [name.with_name(f"{name.name}.png") for name in names]
    # Some file systems tell neither cases nor Unicode forms apart.
    taken = {_folded(Path(name)) for name in in_use}
    uses = Counter([*taken, *map(_folded, short + long)])
    chosen = []
    for plain, full in zip(short, long, strict=True):
        name = plain if uses[_folded(plain)] == 1 else full
        numbered = (full.with_suffix(f".{number}.png") for number in count(2))
        while _folded(name) in taken:
            name = next(free for free in numbered if _folded(free) not in uses)
        taken.add(_folded(name))
        chosen.append(name)
    return chosen


def write_png(path: Path, pixels: np.ndarray, icc_profile: bytes | None = None) -> None:
    """Write uint8 (H, W), RGB (H, W, 3) or RGBA (H, W, 4)."""
    # OpenCV is faster, but cannot embed a profile, and needs a copy in its own order of channels.
    if icc_profile or pixels.size > _MAX_COPIED_BYTES:
        with atomic_path(path, durable=False) as scratch:
            Image.fromarray(pixels).save(scratch, "PNG", compress_level=1, icc_profile=icc_profile)
        return
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, _TO_OPENCV_ORDER[pixels.shape[2]])
    write_atomically(path, cv2.imencode(".png", pixels)[1].tobytes(), durable=False)


def write_instances(
    folder: Path,
    images: Iterable[tuple[dict[str, Any], list[dict[str, Any]]]],
    *,
    with_results: bool = True,
) -> None:
    """Write images.json and instances.json, from pairs of a COCO image and its COCO results.

    The pairs are taken one at a time, so memory does not grow with their number.
    """
    with ExitStack() as files:
        add_image = files.enter_context(_json_list(folder / IMAGE_LIST))
        if with_results:
            add_result = files.enter_context(_json_list(folder / RESULT_LIST))
        for image, results in images:
            add_image(image)
            for result in results:
                add_result({"image_id": image["id"], "file_name": image["file_name"]} | result)


@contextmanager
def _json_list(path: Path) -> Iterator[Callable[[Any], object]]:
    separators = chain([""], repeat(","))
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        yield lambda entry: file.write(f"{next(separators)}\n{json.dumps(entry)}")
        file.write("\n]\n")


def _folded(name: Path) -> str:
    return unicodedata.normalize("NFC", str(name)).casefold()
