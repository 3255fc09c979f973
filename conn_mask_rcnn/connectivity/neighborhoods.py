"""Which neighbours a pixel has, and so what each channel of a connectivity cube means."""

from dataclasses import dataclass
from itertools import product

from conn_mask_rcnn.errors import UserError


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
        return max(dy for dy, _ in self.offsets)

    @staticmethod
    def named(name: str) -> "Neighborhood":
        for neighborhood in (N4, N8, N12, SEG):
            if neighborhood.name == name:
                return neighborhood
        raise UserError(f"MODEL.CONNECTIVITY.NEIGHBORHOOD is {name!r}: use N4, N8, N12 or SEG")


_NEARBY = [(dy, dx) for dy, dx in product(range(-2, 3), repeat=2) if dy or dx]

N4 = Neighborhood("N4", tuple((dy, dx) for dy, dx in _NEARBY if abs(dy) + abs(dx) == 1))
N8 = Neighborhood("N8", tuple((dy, dx) for dy, dx in _NEARBY if max(abs(dy), abs(dx)) == 1))
N12 = Neighborhood("N12", tuple((dy, dx) for dy, dx in _NEARBY if abs(dy) + abs(dx) <= 2))
# Plain segmentation is the case where a pixel's one neighbour is itself: its cube is the mask.
SEG = Neighborhood("SEG", ((0, 0),))
