"""A run's config.yaml. It holds every key, so only checksums can tell which the user has edited."""

import json
import re
import textwrap
import zlib
from typing import Any

import yaml
from fvcore.common.config import CfgNode

from conn_mask_rcnn.config.values import flatten

_HEADING = "# Checksums of the values as they were written, which tell those that you edit:"


def dump_config(cfg: CfgNode) -> str:
    text = cfg.dump()
    checksums = " ".join(_checksum(*item) for item in flatten(yaml.safe_load(text)).items())
    lines = textwrap.wrap(checksums, 100, initial_indent="# ", subsequent_indent="# ")
    return "\n".join([text, _HEADING, *lines, ""])


def edited_keys(content: bytes, values: dict[str, Any]) -> set[str] | None:
    """Of a dump's `values`. None if it has no checksums, as when another program wrote it."""
    _, heading, rest = content.decode(errors="replace").partition(_HEADING)
    if not heading:
        return None
    written = set(re.findall(r"\w+", rest))
    return {key for key, value in flatten(values).items() if _checksum(key, value) not in written}


def _checksum(key: str, value: Any) -> str:
    return f"{zlib.crc32(json.dumps([key, value]).encode()):08x}"[:5]
