"""Where a researcher's own parts are registered, so that a config can name them."""

import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from conn_mask_rcnn.errors import UserError

_PACKAGE = Path(__file__).parent
# By the name of a part of a network, its files outside this package. A cached export follows them.
network_sources: dict[str, set[Path]] = {}
# The `add_*_config` functions that `load_config` calls besides this project's own.
config_adders: list[Callable[[Any], None]] = []


class Registry:
    """As Detectron2's, but a name that is missing is the user's error, and says what to do."""

    def __init__(self, key: str, *, shapes_networks: bool = False) -> None:
        """`key` is the config key that holds the names."""
        self._key = key
        self._shapes_networks = shapes_networks
        self._parts: dict[str, Any] = {}

    def register[Part: Callable[..., Any]](self, name: str | None = None) -> Callable[[Part], Part]:
        """A decorator. The part goes by its own name, unless another is given."""

        def add(part: Part) -> Part:
            if (key := name or part.__name__) in self._parts:
                raise UserError(f"{self._key}: {key!r} is registered already")
            self._parts[key] = part
            if self._shapes_networks:
                note_source(key, part)
            return part

        return add

    def get(self, name: str) -> Any:
        if name not in self._parts:
            raise unregistered(self._key, name, self._parts)
        return self._parts[name]

    def names(self) -> list[str]:
        return list(self._parts)


DECODER_REGISTRY = Registry("MODEL.CONNNET.DECODER", shapes_networks=True)
INSTANCE_HEAD_REGISTRY = Registry("MODEL.INSTANCES.HEAD", shapes_networks=True)
LOSS_REGISTRY = Registry("MODEL.CONNECTIVITY.EXTRA_LOSSES")
AUGMENTATION_REGISTRY = Registry("INPUT.AUGMENT.EXTRA")
HOOK_REGISTRY = Registry("SOLVER.HOOKS")


def unregistered(key: str, name: str, known: Iterable[str]) -> UserError:
    choices = f"Use one of {names}, or" if (names := ", ".join(known)) else "First"
    return UserError(
        f"{key} names {name!r}, which is not registered. {choices} import the module that "
        "registers it (--import MODULE)"
    )


def note_source(name: str, part: Callable[..., Any]) -> None:
    """Only a researcher's own part has any, so a key does not depend on what is imported."""
    if part.__module__.partition(".")[0] == __package__:
        return
    modules = {sys.modules.get(each.__module__) for each in getattr(part, "__mro__", [part])}
    files = (Path(file) for module in modules if (file := getattr(module, "__file__", None)))
    network_sources[name] = {
        file for file in files if file.is_file() and not file.is_relative_to(_PACKAGE)
    }


def import_extension(name: str) -> None:
    """Import a module by its name or its .py file, and take up its `add_*_config` functions."""
    path = Path(name)
    folder, name = (path.parent, path.stem) if path.suffix == ".py" else (Path(), name)
    sys.path.insert(0, str(folder.absolute()))  # as Python does for a script
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UserError(f"--import {path}: no such module or file") from error
    for key, value in vars(module).items():
        is_adder = key.startswith("add_") and key.endswith("_config") and callable(value)
        if is_adder and value not in config_adders:
            config_adders.append(value)
