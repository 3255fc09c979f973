"""What a run has to tell when it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from conn_mask_rcnn.media.listing import Mentions
from conn_mask_rcnn.predict.outputs import Kind
from conn_mask_rcnn.predict.writer import Outcome


@dataclass
class Summary:
    unit: str  # "photos" or "videos"
    kinds: Sequence[Kind]
    total: int = 0
    skipped: int = 0
    empty: int = 0
    doubtful: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    mentions: dict[str, Mentions] = field(default_factory=dict)

    def add(self, outcome: Outcome) -> None:
        if outcome.failure:
            self.failures.append(outcome.failure)
        elif outcome.is_empty:
            self.empty += 1
        elif outcome.is_doubtful:
            self.doubtful += 1
        self.notes += outcome.notes
        for remark in outcome.remarks:
            self.mentions.setdefault(remark, Mentions(remark)).add(outcome.task.path)

    def all_notes(self) -> list[str]:
        return self.notes + [note for each in self.mentions.values() for note in each.notes()]

    def __str__(self) -> str:
        remarks = []
        if self.skipped:
            remarks.append(f"{self.skipped} already done")
        if self.empty:
            remarks.append(f"nothing found in {self.empty}")
        if self.doubtful:
            remarks.append(f"{self.doubtful} doubtful")
        done = f"{self.total - len(self.failures)} of {self.total} {self.unit}"
        return f"{done} ({', '.join(remarks)})" if remarks else done
