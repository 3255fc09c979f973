"""One line of the results: what was measured, and against what."""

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
class Row:
    """`figure` is the outcome, or None if it was not measured."""

    name: str
    figure: float | None = None
    unit: str = ""
    ours: Reading | None = None
    peer: Reading | None = None
    note: str = ""


def absolute(name: str, ours: Reading, note: str = "") -> Row:
    return Row(name, ours.value, ours.unit, ours, note=note)


def speedup(name: str, ours: Reading, peer: Reading, note: str = "") -> Row:
    """Of two times."""
    return Row(name, peer.value / ours.value, "x faster", ours, peer, note)


def ratio(name: str, ours: Reading, peer: Reading, note: str = "") -> Row:
    return Row(name, ours.value / peer.value, "x", ours, peer, note)


def difference(name: str, ours: Reading, peer: Reading, note: str = "") -> Row:
    return Row(name, ours.value - peer.value, ours.unit, ours, peer, note)


def fastest(*times: Reading) -> Reading:
    return min(times, key=lambda reading: reading.value)
