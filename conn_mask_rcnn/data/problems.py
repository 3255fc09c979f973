"""One message for everything that is wrong with a folder, so that one round of fixes is enough."""

from collections.abc import Sequence

from conn_mask_rcnn.errors import UserError

_MAX_LISTED = 20


def refuse_if_any(problems: Sequence[object], heading: str) -> None:
    """Raise a UserError that lists `problems` under `heading`, unless there are none."""
    if not problems:
        return
    lines = [f"{heading} ({len(problems):,}):", *map(str, problems[:_MAX_LISTED])]
    if len(problems) > _MAX_LISTED:
        lines.append(f"... and {len(problems) - _MAX_LISTED:,} more")
    raise UserError("\n  ".join(lines))
