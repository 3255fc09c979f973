"""One message for everything that is wrong with a folder, so that one round of fixes is enough."""

from collections.abc import Callable, Sequence

from tqdm import tqdm

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.parallel import map_in_threads

_MAX_LISTED = 20


def refuse_if_any(problems: Sequence[object], heading: str) -> None:
    """Raise a UserError that lists `problems` under `heading`, unless there are none."""
    if not problems:
        return
    lines = [f"{heading} ({len(problems):,}):", *map(str, problems[:_MAX_LISTED])]
    if len(problems) > _MAX_LISTED:
        lines.append(f"... and {len(problems) - _MAX_LISTED:,} more")
    raise UserError("\n  ".join(lines))


def read_all[Item, Result](read: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Read every item before refusing any, so that one message lists all the bad files."""

    def attempt(item: Item) -> Result | str:
        try:
            return read(item)
        except UserError as error:
            return str(error)  # The error itself would keep its frames' images alive.

    outcomes = map_in_threads(attempt, items)
    results = list(tqdm(outcomes, total=len(items), unit="image", leave=False, disable=None))
    refuse_if_any([r for r in results if isinstance(r, str)], "files that cannot be converted")
    return [result for result in results if not isinstance(result, str)]
