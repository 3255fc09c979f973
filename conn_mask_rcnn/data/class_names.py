"""The names of YOLO's numbered classes, which lie in a file of their own."""

from pathlib import Path

from conn_mask_rcnn.data.splits import read_name_list
from conn_mask_rcnn.documents import read_yaml
from conn_mask_rcnn.errors import UserError

NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
# Ultralytics keeps data.yaml two folders above labels/train.
_FOLDERS_UP = 2


def find_class_names(labels: Path, used: set[int], file: Path | None = None) -> dict[int, str]:
    """The names in `file`, or in the nearest of NAME_FILES. With none, a class is its number."""
    folders = labels, *labels.resolve().parents[:_FOLDERS_UP]
    nearby = (folder / name for folder in folders for name in NAME_FILES)
    file = file or next(filter(Path.is_file, nearby), None)
    if file is None:
        return {number: str(number) for number in sorted(used)}
    names = _read_names(file)
    if unnamed := sorted(used - names.keys()):
        raise UserError(f"{file}: it names no class {unnamed[0]}, which the labels use")
    return names


def _read_names(file: Path) -> dict[int, str]:
    if file.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(read_name_list(file)))
    content = read_yaml(file)
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(str(key).isdecimal() for key in names):
        raise UserError(f'{file}: it needs "names", as a list or by number')
    return dict(sorted((int(key), str(name)) for key, name in names.items()))
