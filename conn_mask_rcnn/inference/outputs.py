"""The names and formats of prediction files, shared by `connnet predict` and the evaluators."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from conn_mask_rcnn.datasets.coco import IMAGE_LIST, RESULT_LIST
from conn_mask_rcnn.files import folded, write_pieces

Entry = dict[str, Any]


def relative_names(photos: Sequence[str | Path]) -> list[Path]:
    """Each photo's path from the deepest folder that holds them all, or else from its drive."""
    paths = [os.path.abspath(photo) for photo in photos]  # noqa: PTH100 (resolve() follows links)
    if len({os.path.splitdrive(path)[0].lower() for path in paths}) > 1:
        return [Path(path.replace(":", "").lstrip(os.sep)) for path in paths]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])  # noqa: PTH120
    return [Path(path[len(root) :].lstrip(os.sep)) for path in paths]


def png_names(
    names: Sequence[Path],
    is_in_use: Callable[[str], bool] = lambda name: False,
    suffix: str = ".png",
) -> list[Path]:
    """A file name of its own for each: `a.png`, or `a.jpg.png` where photos share a stem."""
    short = [name.with_suffix(suffix) for name in names]
    long = [name.with_name(f"{name.name}{suffix}") for name in names]
    uses, taken, chosen = Counter(map(folded, short + long)), set(), []
    for plain, full in zip(short, long, strict=True):
        numbered = (full.with_suffix(f".{number}{suffix}") for number in count(2))
        preferred = [plain, full] if uses[folded(plain)] == 1 else [full]
        choices = chain(preferred, (n for n in numbered if not uses[folded(n)]))
        chosen.append(next(n for n in choices if folded(n) not in taken and not is_in_use(str(n))))
        taken.add(folded(chosen[-1]))
    return chosen


def write_instances(folder: Path, images: Iterable[tuple[Entry, list[Entry]]]) -> None:
    """Write images.json and instances.json, from pairs of a COCO image and its COCO results."""
    pairs = list(images)
    results = (with_image(result, image) for image, found in pairs for result in found)
    write_pieces(folder / IMAGE_LIST, json_list(image for image, _ in pairs))
    write_pieces(folder / RESULT_LIST, json_list(results))


def with_image(result: Entry, image: Entry) -> Entry:
    return {"image_id": image["id"], "file_name": image["file_name"]} | result


def json_list(entries: Iterable[Entry]) -> Iterator[str]:
    """The text of a list with an entry on each line, piece by piece."""
    yield "["
    for index, entry in enumerate(entries):
        yield (",\n" if index else "\n") + json.dumps(entry)
    yield "\n]\n"
