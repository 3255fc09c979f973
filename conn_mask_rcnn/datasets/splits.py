"""Dividing images into splits, by published lists or by fractions."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from conn_mask_rcnn.datasets.names import NameIndex
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.problems import refuse_if_any

NAMED_SPLITS = ("train", "val", "test")


def shuffled_positions(names: Sequence[str]) -> list[int]:
    """A fixed pseudo-random order of `names`, as positions.

    Published models were validated on folds of this order, so it must never change. That is why
    it rests on a hash, and not on a library's random generator.
    """
    digests = [hashlib.sha256(name.encode(errors="surrogateescape")).digest() for name in names]
    return sorted(range(len(names)), key=digests.__getitem__)


def split_by_fractions(names: Sequence[str], fractions: Sequence[float]) -> dict[str, list[int]]:
    """Positions in `names` for train, val and test. A split whose fraction is 0 is left out."""
    if min(fractions) < 0 or not math.isclose(sum(fractions), 1, abs_tol=0.011):
        given = " ".join(f"{fraction:g}" for fraction in fractions)
        raise UserError(f"--split takes fractions that add up to 1, like 0.8 0.1 0.1, not {given}")
    shares = {split: share for split, share in zip(NAMED_SPLITS, fractions, strict=True) if share}
    if len(names) < len(shares):
        raise UserError(f"{len(names)} images are too few for {len(shares)} splits")
    targets = {split: len(names) * share / sum(fractions) for split, share in shares.items()}
    sizes = dict.fromkeys(shares, 1)
    for _ in range(len(names) - len(shares)):
        sizes[max(sizes, key=lambda split: targets[split] - sizes[split])] += 1
    order = shuffled_positions(names)
    bounds = pairwise(accumulate(sizes.values(), initial=0))
    return {split: sorted(order[a:b]) for split, (a, b) in zip(sizes, bounds, strict=True)}


def split_by_lists(names: Sequence[str], lists: Mapping[str, Path]) -> dict[str, list[int]]:
    """Positions in `names` of the images that each list file names."""
    index = NameIndex((name, position) for position, name in enumerate(names))
    lists_of: dict[int, dict[str, Path]] = defaultdict(dict)
    problems = []
    for split, path in lists.items():
        for entry in read_name_list(path):
            matches = index.find_path(entry)
            if len(matches) == 1:
                lists_of[matches[0]][split] = path
            elif matches:
                problems.append(f"{path}: {entry!r} fits {', '.join(names[i] for i in matches)}")
            else:
                problems.append(f"{path}: there is no image {entry!r}")
    problems += [
        f"{names[position]} is in two splits: {' and '.join(map(str, paths.values()))}"
        for position, paths in lists_of.items()
        if len(paths) > 1
    ]
    refuse_if_any(problems, "problems in the split lists")
    return {split: sorted(i for i in lists_of if split in lists_of[i]) for split in lists}


def read_name_list(path: Path) -> list[str]:
    """The names in a UTF-8 text file, one to a line, or in a MATLAB cell array."""
    lines = _read_cell_array(path) if path.suffix.lower() == ".mat" else read_lines(path)
    names = [line.strip() for line in lines if line.strip()]
    if not names:
        raise UserError(f"{path}: the list is empty")
    return names


def read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8") from error
    return text.split("\n")  # `splitlines` also breaks at characters that no editor does


def _read_cell_array(path: Path) -> list[str]:
    from scipy.io import loadmat, matlab  # Slow to import, and only HKU-IS needs it.

    try:
        variables = loadmat(path, squeeze_me=True)
        (cells,) = (value for key, value in variables.items() if not key.startswith("__"))
    except (ValueError, OSError, NotImplementedError, matlab.MatReadError) as error:
        raise UserError(f"{path}: not a MATLAB file with one list of names ({error})") from error
    return [str(cell) for cell in np.ravel(cells)]
