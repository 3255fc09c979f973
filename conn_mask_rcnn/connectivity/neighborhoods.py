"""Which neighbours a pixel has, and so what each channel of a connectivity cube means."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from conn_mask_rcnn.errors import UserError

# A cube is padded by the radius in every channel, so these bound its memory.
MAX_RADIUS = 512
MAX_LINKS = 256


@dataclass(frozen=True)
class Neighborhood:
    """The (dy, dx) offset of each channel, row by row from the top left.

    In that order, channel c and channel C - 1 - c are the two ends of one link.
    """

    name: str
    offsets: tuple[tuple[int, int], ...]

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def radius(self) -> int:
        return max(abs(step) for offset in self.offsets for step in offset)

    @staticmethod
    def from_offsets(offsets: Sequence[Sequence[int]]) -> "Neighborhood":
        """The neighbourhood of these (dy, dx) offsets and their opposites, in any order."""
        key = "MODEL.CONNECTIVITY.OFFSETS"
        if not offsets or not all(map(_is_offset, offsets)):
            raise UserError(
                f"{key} is {offsets!s:.80}: give (dy, dx) pairs of whole numbers up to "
                f"{MAX_RADIUS}, as in [[0, 1], [1, 0], [3, 0]]"
            )
        both_ends = {(dy, dx) for dy, dx in offsets} | {(-dy, -dx) for dy, dx in offsets}
        if len(both_ends) > MAX_LINKS:
            raise UserError(f"{key} makes {len(both_ends)} links, and the limit is {MAX_LINKS}")
        return Neighborhood(key, tuple(sorted(both_ends)))

    @staticmethod
    def named(name: str) -> "Neighborhood":
        """`name` is "N4", "N8", "N12" or "SEG"."""
        for neighborhood in (N4, N8, N12, SEG):
            if neighborhood.name == name:
                return neighborhood
        raise UserError(f"MODEL.CONNECTIVITY.NEIGHBORHOOD is {name!r}: use N4, N8, N12 or SEG")


def _is_offset(offset: object) -> bool:
    if not isinstance(offset, list | tuple) or len(offset) != 2:
        return False
    return all(type(step) is int and abs(step) <= MAX_RADIUS for step in offset)


_NEARBY = [(dy, dx) for dy, dx in product(range(-2, 3), repeat=2) if dy or dx]

N4 = Neighborhood("N4", tuple((dy, dx) for dy, dx in _NEARBY if abs(dy) + abs(dx) == 1))
N8 = Neighborhood("N8", tuple((dy, dx) for dy, dx in _NEARBY if max(abs(dy), abs(dx)) == 1))
N12 = Neighborhood("N12", tuple((dy, dx) for dy, dx in _NEARBY if abs(dy) + abs(dx) <= 2))
# Plain segmentation is the case where a pixel's one neighbour is itself: its cube is the mask.
SEG = Neighborhood("SEG", ((0, 0),))
