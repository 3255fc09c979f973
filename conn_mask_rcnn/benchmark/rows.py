"""One line of the results: what was measured, against what, and whether that is enough."""

from dataclasses import dataclass


class NotMeasured(Exception):
    """A group of rows lacks something that it needs. The message says what."""


@dataclass(frozen=True)
class Reading:
    label: str
    value: float
    unit: str = ""
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Target:
    at_least: float | None = None
    at_most: float | None = None
    aim: float | None = None

    def is_met(self, figure: float) -> bool:
        return (self.at_least is None or figure >= self.at_least) and (
            self.at_most is None or figure <= self.at_most
        )


@dataclass(frozen=True)
class Row:
    """`figure` is what `target` judges, or None if it was not measured."""

    name: str
    figure: float | None = None
    unit: str = ""
    target: Target | None = None
    ours: Reading | None = None
    peer: Reading | None = None
    note: str = ""

    @property
    def verdict(self) -> str:
        if self.figure is None:
            return "not measured"
        if self.target is None:
            return ""
        return "met" if self.target.is_met(self.figure) else "missed"


def absolute(name: str, ours: Reading, target: Target | None = None, note: str = "") -> Row:
    return Row(name, ours.value, ours.unit, target, ours, note=note)


def speedup(
    name: str, ours: Reading, peer: Reading, target: Target | None = None, note: str = ""
) -> Row:
    """Of two times."""
    return Row(name, peer.value / ours.value, "x faster", target, ours, peer, note)


def ratio(
    name: str, ours: Reading, peer: Reading, target: Target | None = None, note: str = ""
) -> Row:
    return Row(name, ours.value / peer.value, "x", target, ours, peer, note)


def difference(
    name: str, ours: Reading, peer: Reading, target: Target | None = None, note: str = ""
) -> Row:
    return Row(name, ours.value - peer.value, ours.unit, target, ours, peer, note)


def fastest(*times: Reading) -> Reading:
    return min(times, key=lambda reading: reading.value)
