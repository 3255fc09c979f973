"""What YOLO's label files leave to a file of its own: the classes' names, and the kind of label."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from conn_mask_rcnn.datasets.splits import read_name_list
from conn_mask_rcnn.documents import read_yaml
from conn_mask_rcnn.errors import UserError

NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
# Ultralytics keeps its YAML file two folders above labels/train.
_FOLDERS_UP = 2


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
    for folder in (labels, *labels.resolve().parents[:_FOLDERS_UP]):
        for path in filter(Path.is_file, (folder / name for name in NAME_FILES)):
            return _read(path)
        if len(others := list(folder.glob("*.yaml"))) == 1:
            with suppress(UserError):  # it may be about anything
                return _read(others[0])
    return Description(None, {})


def _read(file: Path) -> Description:
    if file.suffix.lower() not in (".yaml", ".yml"):
        return Description(file, dict(enumerate(read_name_list(file))))
    content = read_yaml(file)
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(str(key).isdecimal() for key in names):
        raise UserError(f'{file}: it needs "names", as a list or by number')
    by_number = dict(sorted((int(key), str(name)) for key, name in names.items()))
    return Description(file, by_number, is_pose="kpt_shape" in content)
