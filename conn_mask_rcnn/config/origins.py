"""Which of a config's keys its user set, and which only came with the files that it inherits.

The record is no key, so it stays out of dumps and weights files. `clone` and pickling keep it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from fvcore.common.config import CfgNode

from conn_mask_rcnn.config.values import flatten

_ATTRIBUTE = "__origins__"


class Origins(NamedTuple):
    loaded_values: dict[str, Any]  # by dotted key
    users_keys: frozenset[str]


def record_origins(cfg: CfgNode, users_keys: Iterable[str]) -> None:
    """Note that, of the values that `cfg` has now, the user set only these."""
    vars(cfg)[_ATTRIBUTE] = Origins(flatten(cfg), frozenset(users_keys))


def keys_set_by_user(cfg: CfgNode) -> set[str] | None:
    """With those that a program has changed since. None for a config that has no record."""
    origins = vars(cfg).get(_ATTRIBUTE)
    return keys_changed_since_loading(cfg) | origins.users_keys if origins else None


def keys_changed_since_loading(cfg: CfgNode) -> set[str]:
    if not (origins := vars(cfg).get(_ATTRIBUTE)):
        return set()
    values = flatten(cfg)
    return {key for key, then in origins.loaded_values.items() if values.get(key) != then}
