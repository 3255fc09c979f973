"""A run's OUTPUT_DIR: whose it is, its checkpoints, and what is safe to remove."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import PARTIAL_SUFFIX, write_atomically

# Besides this project's own, those that Detectron2's trainer writes.
_RESULT_PATTERNS = ("model_*.safetensors", "model_*.pth", "last_checkpoint", "results.json")
_LOG_PATTERNS = ("metrics.json", "events.out.tfevents.*")
_KEPT_CHECKPOINTS = 2


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.final_weights = self.path / "model_final.safetensors"
        self.best_weights = self.path / "model_best.safetensors"
        self.metrics = self.path / "metrics.json"
        self._pointer = self.path / "last_checkpoint"

    @contextmanager
    def claim(self, *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder for one training, unless another run has it or left results in it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"{self.path}: another training is running there") from None
        with lock:
            if not (resume or overwrite) and (found := self._find(*_RESULT_PATTERNS)):
                raise UserError(
                    f"{self.path} holds another run ({found[0].name}). Add --resume to continue "
                    "it or --overwrite to replace it, or set OUTPUT_DIR"
                )
            if resume and self.final_weights.exists() and not self._pointer.exists():
                raise UserError(f"{self.path}: its run is finished, and has no last_checkpoint")
            self._remove(f".*{PARTIAL_SUFFIX}")
            yield

    def clear(self) -> None:
        """Remove an earlier run. The pointer goes first, so a kill cannot leave it dangling."""
        self._pointer.unlink(missing_ok=True)
        self._remove(*_RESULT_PATTERNS, *_LOG_PATTERNS)
        shutil.rmtree(self.path / "inference", ignore_errors=True)

    def holds(self, weights: Path) -> bool:
        """Whether `clear` would remove this file."""
        return weights.resolve() in map(Path.resolve, self._find(*_RESULT_PATTERNS))

    def checkpoint_path(self, step: int) -> Path:
        return self.path / f"model_{step:07d}.safetensors"

    def last_checkpoint(self) -> Path | None:
        if not self._pointer.exists():
            return None
        return self.path / self._pointer.read_text(encoding="utf-8").strip()

    def mark_last(self, checkpoint: Path) -> None:
        """Point to a checkpoint that is wholly on disk. Only then may older ones go."""
        write_atomically(self._pointer, checkpoint.name)
        older = [path for path in self._find("model_[0-9]*.safetensors") if path < checkpoint]
        for path in older[: len(older) - _KEPT_CHECKPOINTS + 1]:
            path.unlink()

    def forget_from(self, step: int) -> None:
        """Drop the metrics of steps that will run again, and a line that a kill cut short."""
        if self.metrics.exists():
            lines = self.metrics.read_text(encoding="utf-8").splitlines(keepends=True)
            whole = (line for line in lines if line.endswith("\n"))
            kept = (line for line in whole if json.loads(line)["iteration"] < step)
            write_atomically(self.metrics, "".join(kept))

    def _find(self, *patterns: str) -> list[Path]:
        return sorted(path for pattern in patterns for path in self.path.glob(pattern))

    def _remove(self, *patterns: str) -> None:
        for path in self._find(*patterns):
            path.unlink()
