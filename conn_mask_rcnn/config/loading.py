"""Reading YAML configs and overrides, without running code and with errors that name the cause."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from fvcore.common.config import CfgNode

from conn_mask_rcnn.config.defaults import add_connectivity_config
from conn_mask_rcnn.config.dumps import edited_keys
from conn_mask_rcnn.config.values import flatten, is_full_dump, migrated
from conn_mask_rcnn.documents import read_checked_yaml
from conn_mask_rcnn.errors import UserError

# In a wheel, configs/ lies inside the package. In a clone, it lies beside it.
_PACKAGE = Path(__file__).parents[1]
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_MAX_HEIRS = 16
_EVAL_TAG = "tag:yaml.org,2002:python/object/apply:eval"
_RETINANET_SIZES = re.compile(
    re.escape("[[x,x*2**(1.0/3),x*2**(2.0/3)]forxin") + r"(\[[\d.,]+\])\]"
)
_TYPE_HINT = """. Write a list of one name as "('name',)" with its comma, and a float as 1.0"""


class _ConfigLoader(yaml.SafeLoader):
    """It also knows the one `eval` of Detectron2's configs, and works it out without running it."""

    def construct_anchor_sizes(self, node: yaml.SequenceNode) -> list[list[float]]:
        code = "".join(map(str, self.construct_sequence(node))).replace(" ", "")
        if not (match := _RETINANET_SIZES.fullmatch(code)):
            raise ValueError(
                f"line {node.start_mark.line + 1} calls eval, but no code runs from a config. "
                "Write out its value"
            )
        return [[x, x * 2 ** (1 / 3), x * 2 ** (2 / 3)] for x in json.loads(match[1])]


_ConfigLoader.add_constructor(_EVAL_TAG, _ConfigLoader.construct_anchor_sizes)


def list_configs() -> list[str]:
    """The names of the shipped configs, such as "connnet_fpn" and "zoo/objects"."""
    paths = (path.relative_to(_SHIPPED) for path in _SHIPPED.rglob("*.yaml"))
    return sorted(path.with_suffix("").as_posix() for path in paths if path.parts[0] != "base")


def get_config_file(name: str | Path) -> Path:
    """The file `name`, or else the shipped config of that name."""
    for path in (Path(name), _shipped_path(name)):
        if path.is_file():
            return path
    raise UserError(f"{name}: no such config. The shipped ones are {', '.join(list_configs())}")


def get_config(name: str | Path) -> CfgNode:
    """A config file's values over the project's defaults. Detectron2's defaults are not in it."""
    return config_from_values(*(migrated(values) for _, values in _layers(get_config_file(name))))


def config_from_values(*layers: dict[str, Any]) -> CfgNode:
    """A config of these nested values, with the project's defaults for keys that they lack."""
    cfg = CfgNode()
    add_connectivity_config(cfg)
    for values in layers:
        cfg.set_new_allowed(True)
        cfg.merge_from_other_cfg(CfgNode(values))
    cfg.set_new_allowed(False)
    return cfg


class Merged(NamedTuple):
    users_keys: set[str]  # those that files other than the shipped ones set
    own_keys: set[str]  # those of them that a person wrote in the file itself, and not in a base


def merge_file(cfg: CfgNode, name: str | Path) -> Merged:
    """Merge a config file, and the files that it inherits from, into `cfg`."""
    users_keys: set[str] = set()
    own_keys: set[str]
    for path, values in _layers(get_config_file(name)):
        with _blaming(str(path)):
            # A dump may be of another version of Detectron2, which has other keys.
            cfg.set_new_allowed(is_full_dump(values))
            cfg.merge_from_other_cfg(type(cfg)(migrated(values)))
            cfg.set_new_allowed(False)
        edited = edited_keys(path.read_bytes(), values)
        if path.resolve().is_relative_to(_SHIPPED.resolve()):
            own_keys = set()
        elif edited is not None:
            own_keys = edited
            users_keys |= edited | {"DATALOADER.NUM_WORKERS"}  # the run's, and not chosen anew
        else:
            keys = set(flatten(migrated(values)))
            own_keys = set() if is_full_dump(values) else keys
            users_keys |= keys
    return Merged(users_keys, own_keys)


def merge_overrides(cfg: CfgNode, overrides: Sequence[str]) -> None:
    """Merge the command line's KEY VALUE pairs into `cfg`."""
    with _blaming("the KEY VALUE options"):
        cfg.merge_from_list(list(overrides))


def _layers(path: Path, heirs: tuple[Path, ...] = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The values of each file that `path` inherits from, and then its own.

    A _BASE_ that does not lie beside its file may be the name of a shipped config.
    """
    if path.resolve() in heirs or len(heirs) > _MAX_HEIRS:
        raise UserError(f"{path}: its _BASE_ files inherit from each other")
    if path.suffix == ".py":
        raise UserError(
            f"{path}: a LazyConfig is Python code, and this reads YAML configs only. Run it with "
            "Detectron2's tools/lazyconfig_train_net.py, with ConnectivityMaskHead as its mask head"
        )
    content = read_checked_yaml(path)  # given bytes, PyYAML reads a byte order mark itself
    with _blaming(str(path)):
        document = yaml.compose(content, Loader=yaml.SafeLoader)
        if not isinstance(document, yaml.MappingNode):
            raise ValueError("it holds no KEY: VALUE lines")
        _check_entries(document)
        values = yaml.load(content, _ConfigLoader)
    bases = values.pop("_BASE_", [])
    for base in map(str, bases if isinstance(bases, list) else [bases]):
        places = path.parent / Path(base).expanduser(), _shipped_path(base)
        if (found := next(filter(Path.is_file, places), None)) is None:
            raise UserError(
                f"{path}: its _BASE_, {base}, is neither beside it nor a shipped config"
            )
        yield from _layers(found, (*heirs, path.resolve()))
    yield path, values


def _shipped_path(name: str | Path) -> Path:
    return _SHIPPED / f"{str(name).removeprefix('configs/').removesuffix('.yaml')}.yaml"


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


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, AssertionError, KeyError, ValueError, TypeError) as error:
        hint = _TYPE_HINT if "Type mismatch" in str(error) else ""
        raise UserError(f"{source}: {error}{hint}") from error
