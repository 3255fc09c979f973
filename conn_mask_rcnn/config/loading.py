"""Reading YAML configs and overrides, without running code and with errors that name the cause."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import yaml
from fvcore.common.config import CfgNode

from conn_mask_rcnn.config.defaults import add_connectivity_config
from conn_mask_rcnn.documents import read_checked_yaml
from conn_mask_rcnn.errors import UserError

_SHIPPED = Path(str(files("conn_mask_rcnn.configs")))
_TYPE_HINT = """. Write a list of one name as "('name',)" with its comma, and a float as 1.0"""


def list_configs() -> list[str]:
    """The names of the shipped configs, such as "connnet_fpn" and "zoo/objects"."""
    paths = (path.relative_to(_SHIPPED) for path in _SHIPPED.rglob("*.yaml"))
    return sorted(path.with_suffix("").as_posix() for path in paths if path.parts[0] != "base")


def get_config_file(name: str | Path) -> Path:
    """The file `name`, or else the shipped config of that name."""
    shipped = str(name).removeprefix("configs/").removesuffix(".yaml")
    for path in (Path(name), _SHIPPED / f"{shipped}.yaml"):
        if path.is_file():
            return path
    raise UserError(f"{name}: no such config. The shipped ones are {', '.join(list_configs())}")


def get_config(name: str | Path) -> CfgNode:
    """A config file's values over the project's defaults. Detectron2's defaults are not in it."""
    return config_from_values(_read_values(get_config_file(name)))


def config_from_values(values: dict[str, Any]) -> CfgNode:
    """A config of these nested values, with the project's defaults for keys that they lack."""
    cfg = CfgNode()
    add_connectivity_config(cfg)
    cfg.set_new_allowed(True)
    cfg.merge_from_other_cfg(CfgNode(values))
    cfg.set_new_allowed(False)
    return cfg


def config_to_values(cfg: CfgNode) -> dict[str, Any]:
    """The nested values as a weights file gives them back: plain dicts, and lists for tuples."""
    return json.loads(json.dumps(cfg))


def merge_file(cfg: CfgNode, name: str | Path) -> None:
    """Merge a config file, and the files that it inherits from, into `cfg`."""
    path = get_config_file(name)
    values = _read_values(path)
    with _blaming(str(path)):
        cfg.merge_from_other_cfg(type(cfg)(values))


def merge_overrides(cfg: CfgNode, overrides: Sequence[str]) -> None:
    """Merge the command line's KEY VALUE pairs into `cfg`."""
    with _blaming("the KEY VALUE options"):
        cfg.merge_from_list(list(overrides))


class _LocalYaml(CfgNode):
    @classmethod
    def _open_cfg(cls, filename: str) -> BytesIO:
        # Given bytes, PyYAML reads a byte order mark itself, whatever the locale.
        Path(filename).stat()  # a missing one is blamed on the file that inherits from it
        content = read_checked_yaml(Path(filename))
        with _blaming(filename):
            document = yaml.compose(content, Loader=yaml.SafeLoader)
            if not isinstance(document, yaml.MappingNode):
                raise ValueError("it holds no KEY: VALUE lines")
            _check_entries(document)
        return BytesIO(content)


def _check_entries(mapping: yaml.MappingNode) -> None:
    """PyYAML keeps only the last of two SOLVER sections, and yacs takes None for any key."""
    seen = set()
    for key, value in mapping.value:
        name, line = str(key.value), key.start_mark.line + 1
        if name in seen:
            raise ValueError(f"{name} stands a second time on line {line}")
        if value.tag.endswith(":null") and not value.value:
            raise ValueError(f"{name} has no value on line {line}")
        seen.add(name)
        if isinstance(value, yaml.MappingNode):
            _check_entries(value)


def _read_values(path: Path) -> dict[str, Any]:
    with _blaming(str(path)):
        return _LocalYaml.load_yaml_with_base(str(path), allow_unsafe=False)


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise  # it names one of the files that `source` inherits from
    except RecursionError:
        raise UserError(f"{source}: its _BASE_ files inherit from each other") from None
    except (yaml.YAMLError, AssertionError, KeyError, ValueError, OSError) as error:
        hint = _TYPE_HINT if "Type mismatch" in str(error) else ""
        raise UserError(f"{source}: {error}{hint}") from error
