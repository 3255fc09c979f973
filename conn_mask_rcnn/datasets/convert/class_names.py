"""What YOLO's label files leave to a file of its own: the classes' names, and the kind of label."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from conn_mask_rcnn.datasets.splits import read_lines
from conn_mask_rcnn.documents import read_yaml
from conn_mask_rcnn.errors import UserError

_YAML_FILES = "data.yaml", "data.yml", "dataset.yaml", "dataset.yml"
_LISTS = "classes.txt", "obj.names"
# These names say too little to be trusted anywhere but among the label files.
_LISTS_AMONG_LABELS = "labels.txt", "_darknet.labels"
_SPLIT_PREFIXES = "train", "val", "test"


class Description(NamedTuple):
    file: Path | None
    names: dict[int, str]
    is_pose: bool = False

    def names_for(self, used: set[int]) -> dict[int, str]:
        """Without a file, a class is called by its number."""
        if self.file is None:
            return {number: str(number) for number in sorted(used)}
        if unnamed := sorted(used - self.names.keys()):
            raise UserError(f"{self.file}: it names no class {unnamed[0]}, which the labels use")
        return self.names


def find_description(labels: Path, file: Path | None = None) -> Description:
    """That in `file`, or else the nearest to the folder of labels."""
    if file:
        if not file.is_file():
            raise UserError(f"{file}: no such file. --class-names takes a text or a YAML file")
        return _read(file)
    for folder, lists in _own_folders(labels):
        files = {path.name.lower(): path for path in sorted(folder.glob("*")) if path.is_file()}
        for name in (*_YAML_FILES, *lists):
            if name in files:
                return _read(files[name])
        if len(others := list(filter(_is_yaml, files.values()))) == 1:
            with suppress(UserError):  # it may be about anything
                return _read(others[0])
    return Description(None, {})


def is_name_file(path: Path) -> bool:
    return path.name.lower() in (*_LISTS, *_LISTS_AMONG_LABELS)


def _own_folders(labels: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """The folders that belong to the set, nearest first, with the lists that count in each."""
    yield labels, (*_LISTS, *_LISTS_AMONG_LABELS)
    parent = labels.resolve().parent
    yield parent, _LISTS
    # Ultralytics has labels/train below its YAML file, and Roboflow has train/labels.
    if parent.name.lower().startswith(("labels", *_SPLIT_PREFIXES)):
        yield parent.parent, ()


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _read(file: Path) -> Description:
    if not _is_yaml(file):
        lines = enumerate(map(str.strip, read_lines(file)))
        return Description(file, {number: name for number, name in lines if name})
    content = read_yaml(file)
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(str(key).isdecimal() for key in names):
        raise UserError(f'{file}: it needs "names", as a list or by number')
    by_number = dict(sorted((int(key), str(name)) for key, name in names.items() if name))
    return Description(file, by_number, is_pose="kpt_shape" in content)
