"""The names and formats of prediction files, shared by `connnet predict` and the evaluators."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

from conn_mask_rcnn.datasets.coco import IMAGE_LIST, RESULT_LIST
from conn_mask_rcnn.files import atomic_path
from conn_mask_rcnn.predict.ledger import folded


def relative_names(photos: Sequence[str | Path]) -> list[Path]:
    """Each photo's path from the deepest folder that holds them all, or else from its drive."""
    paths = [os.path.abspath(photo) for photo in photos]  # noqa: PTH100 (resolve() follows links)
    if len({os.path.splitdrive(path)[0].lower() for path in paths}) > 1:
        return [Path(path.replace(":", "").lstrip(os.sep)) for path in paths]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])  # noqa: PTH120
    return [Path(path[len(root) :].lstrip(os.sep)) for path in paths]


def png_names(
    names: Sequence[Path], is_in_use: Callable[[str], bool] = lambda name: False
) -> list[Path]:
    """A PNG name of its own for each: `a.png`, or `a.jpg.png` where photos share a stem."""
    short = [name.with_suffix(".png") for name in names]
    long = [name.with_name(f"{name.name}.png") for name in names]
    uses, taken, chosen = Counter(map(folded, short + long)), set(), []
    for plain, full in zip(short, long, strict=True):
        numbered = (full.with_suffix(f".{number}.png") for number in count(2))
        choices = chain(
            [plain] * (uses[folded(plain)] == 1),
            [full],
            (n for n in numbered if not uses[folded(n)]),
        )
        chosen.append(next(n for n in choices if folded(n) not in taken and not is_in_use(str(n))))
        taken.add(folded(chosen[-1]))
    return chosen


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
