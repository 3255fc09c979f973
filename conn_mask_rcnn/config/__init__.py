"""The project's config keys, and the YAML files that ship with it."""

from conn_mask_rcnn.config.defaults import add_connectivity_config
from conn_mask_rcnn.config.kinds import kind_of
from conn_mask_rcnn.config.loading import (
    config_from_values,
    get_config,
    get_config_file,
    list_configs,
    merge_file,
    merge_overrides,
)
from conn_mask_rcnn.config.values import config_to_values

__all__ = [
    "add_connectivity_config",
    "config_from_values",
    "config_to_values",
    "get_config",
    "get_config_file",
    "kind_of",
    "list_configs",
    "merge_file",
    "merge_overrides",
]
