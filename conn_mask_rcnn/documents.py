"""Reading JSON and YAML within limits, so that a small file cannot take all the time or memory."""

import json
from pathlib import Path
from typing import Any

import yaml

from conn_mask_rcnn.errors import UserError

MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000


def read_json(path: Path) -> Any:
    return parse_json(_read(path), path)


def parse_json(content: str | bytes, source: object) -> Any:
    try:
        return json.loads(content)
    except RecursionError:
        raise UserError(f"{source}: its JSON is nested too deeply") from None
    except ValueError as error:
        raise UserError(f"{source}: not valid JSON ({error})") from error


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so that a class called `no` or `007` keeps its name."""
    try:
        return yaml.load(read_checked_yaml(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML ({error})") from error


def read_checked_yaml(path: Path) -> bytes:
    """The bytes of a YAML file that is within the limits once its aliases are written out."""
    content, count = _read(path), 0
    open_nodes: list[tuple[str | None, int]] = []  # their anchors, and the count at their start
    sizes: dict[str | None, int] = {}
    try:
        for event in yaml.parse(content, yaml.SafeLoader):
            if isinstance(event, yaml.AliasEvent):
                count += sizes.get(event.anchor, 1)
            elif isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append((event.anchor, count))
                sizes[event.anchor] = MAX_YAML_VALUES  # a node that holds itself has no end
                count += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = open_nodes.pop()
                sizes[anchor] = count - start
            else:
                count += 1
            if len(open_nodes) > MAX_YAML_DEPTH:
                raise UserError(f"{path}: it is nested more than {MAX_YAML_DEPTH} levels deep")
            if count > MAX_YAML_VALUES:
                raise UserError(
                    f"{path}: with its aliases written out, it has over {MAX_YAML_VALUES:,} values"
                )
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML ({error})") from error
    return content


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
