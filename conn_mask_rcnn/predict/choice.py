"""Which objects the results of a run hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Prediction
from conn_mask_rcnn.inference.prompts import Box, Point
from conn_mask_rcnn.inference.subject import NO_INSTANCES


@dataclass(frozen=True)
class Choice:
    """The arguments of `Prediction.select`, but with instances by their `shown_numbers`."""

    numbers: tuple[int, ...] = ()
    points: tuple[Point, ...] = ()
    not_points: tuple[Point, ...] = ()
    box: Box | None = None

    def __bool__(self) -> bool:
        return bool(self.numbers or self.points or self.not_points or self.box)

    def apply(self, found: Prediction) -> Prediction:
        if not self:
            return found
        if found.masks is None:
            raise UserError(NO_INSTANCES)
        shown = shown_numbers(found)
        if missing := [number for number in self.numbers if number not in shown]:
            raise UserError(f"there is no instance {missing[0]} among the {len(shown)} found")
        positions = [shown.index(number) for number in self.numbers] or None
        return found.select(positions, points=self.points, not_points=self.not_points, box=self.box)

    def follow(self, frames: Iterable[Prediction]) -> Iterator[Prediction]:
        """Choose whole instances in a video's first frame, and keep to them in all of its frames.

        Where not-points are given alone, the instances that appear later are kept too.
        """
        if not self:
            yield from frames
            return
        keeps_newcomers = not (self.numbers or self.points or self.box)
        is_kept: dict[int, bool] = {}
        for index, found in enumerate(frames):
            if index == 0:
                chosen = shown_numbers(self.apply(found))
                is_kept = {number: number in chosen for number in shown_numbers(found)}
                if not is_kept.keys() >= set(chosen):
                    raise UserError(
                        "a point or the box names an object that is no instance of the first "
                        "frame, and only those can be followed. --save overlay shows them"
                    )
            numbers = enumerate(shown_numbers(found))
            yield found.select([n for n, number in numbers if is_kept.get(number, keeps_newcomers)])


def shown_numbers(found: Prediction) -> list[int]:
    """What the command calls each instance: from 1 for the best, or in a video after its id."""
    positions = range(len(found.subject.labels or ())) if found.ids is None else found.ids.tolist()
    return [position + 1 for position in positions]
