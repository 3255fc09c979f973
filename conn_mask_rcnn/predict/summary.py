"""What a job has to tell when it ends."""

from dataclasses import dataclass, field


@dataclass
class Summary:
    unit: str  # "photos" or "videos"
    total: int = 0
    skipped: int = 0
    empty: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        remarks = [f"{self.skipped} already done"] * bool(self.skipped)
        remarks += [f"nothing found in {self.empty}"] * bool(self.empty)
        done = f"{self.total - len(self.failures)} of {self.total} {self.unit}"
        return f"{done} ({', '.join(remarks)})" if remarks else done
