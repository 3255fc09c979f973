"""A run's OUTPUT_DIR: the names of its files, whose it is, and what is safe to remove."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from conn_mask_rcnn.datasets.coco import IMAGE_LIST, RESULT_LIST
from conn_mask_rcnn.documents import read_checked_yaml
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import PARTIAL_SUFFIX, write_atomically
from conn_mask_rcnn.ownership import WrittenFiles

# Ends the names of this project's TensorBoard files.
EVENTS_SUFFIX = ".connnet"

# Besides this project's own, those that Detectron2's trainer writes.
_RESULT_PATTERNS = ("model_*.safetensors", "model_*.pth", "last_checkpoint")
_CHECKPOINT_PATTERN = "model_[0-9]*.safetensors"
_KEPT_CHECKPOINTS = 2


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.final_weights = self.path / "model_final.safetensors"
        self.best_weights = self.path / "model_best.safetensors"
        self.config = self.path / "config.yaml"
        self.log = self.path / "log.txt"
        self.metrics = self.path / "metrics.json"
        self.results = self.path / "results.json"
        self._pointer = self.path / "last_checkpoint"
        self._written = WrittenFiles(self.path, "OUTPUT_DIR")

    def predictions(self, dataset: str) -> Path:
        return self.path / "inference" / dataset

    def checkpoint_path(self, step: int) -> Path:
        return self.path / f"model_{step:07d}.safetensors"

    def last_checkpoint(self) -> Path | None:
        if not self._pointer.exists():
            return None
        return self.path / self._pointer.read_text(encoding="utf-8").strip()

    def is_run(self) -> bool:
        return self.is_finished() or self.metrics.is_file()

    def is_finished(self) -> bool:
        return self.results.is_file()

    @contextmanager
    def claim(self, *, resume: bool, overwrite: bool, tests: Sequence[str] = ()) -> Iterator[None]:
        """Hold the folder for one training, unless that would cost another run or a user's file.

        `tests` are the datasets whose predictions it will keep.
        """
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
            has_scores = self._written.owns(self.results)
            if has_scores and not (resume or overwrite):
                raise UserError(f"{self.path} holds another run's scores. Add --overwrite")
            self._written.check(self._pointer, self.metrics, *self._results())
            for dataset in tests:
                self._written.check(*_predictions_in(self.predictions(dataset)))
            self.reserve(self.log)  # for good, since it is only ever added to
            for path in self._find(f".*.*{PARTIAL_SUFFIX}"):
                path.unlink()
            try:
                yield
            finally:
                for path in (self.metrics, *self._results()):
                    self._written.settle(path, [path])
                for folder in self._find("inference/*/"):
                    self._written.settle(folder, _predictions_in(folder))

    def reserve(self, path: Path) -> None:
        """Take a file that the run is about to write. Its bytes are recorded when the run ends."""
        self._written.check(path)
        self._written.reserve(path)

    def start(self, config: str, *, clear: bool) -> None:
        """Write the run's config, unless the file has these values already, maybe with comments."""
        if not self._has_config(config):
            self._written.write({self.config: config})
        if clear:  # only now, so that a mistake in the config costs no earlier run
            self._clear()
        # Left from a shorter schedule, it would pass for this one's if the run broke off.
        self.results.unlink(missing_ok=True)

    def _clear(self) -> None:
        """Remove what an earlier run wrote. The pointer goes first, so it never dangles."""
        events = self._find(f"events.out.tfevents.*{EVENTS_SUFFIX}")
        for path in (self._pointer, self.metrics, *self._results(), *events):
            path.unlink(missing_ok=True)
        for folder in self._find("inference/*/"):
            self._clear_predictions(folder)

    def start_predictions(self, dataset: str) -> None:
        """Reserve the dataset's folder, and remove an earlier model's predictions from it."""
        folder = self.predictions(dataset)
        self._written.check(*_predictions_in(folder))
        self._clear_predictions(folder)
        self._written.reserve(folder)

    def holds(self, weights: Path) -> bool:
        """Whether starting anew could remove this file."""
        return weights.resolve() in map(Path.resolve, self._find("model_*.safetensors"))

    def mark_last(self, checkpoint: Path) -> None:
        """Point to a checkpoint that is wholly on disk. Only then may older ones go."""
        self.reserve(self._pointer)
        write_atomically(self._pointer, checkpoint.name)
        found = self._find(_CHECKPOINT_PATTERN)
        older = [path for path in found if path < checkpoint and self._written.owns(path)]
        for path in older[: len(older) - _KEPT_CHECKPOINTS + 1]:
            path.unlink()

    def forget_from(self, step: int) -> None:
        """Drop the metrics of steps that will run again, and a line that a kill cut short."""
        if self.metrics.exists():
            lines = self.metrics.read_text(encoding="utf-8").splitlines(keepends=True)
            whole = (line for line in lines if line.endswith("\n"))
            kept = (line for line in whole if json.loads(line)["iteration"] < step)
            write_atomically(self.metrics, "".join(kept))

    def _results(self) -> list[Path]:
        return [
            self.final_weights,
            self.best_weights,
            self.results,
            *self._find(_CHECKPOINT_PATTERN),
        ]

    def _has_config(self, text: str) -> bool:
        with suppress(UserError, yaml.YAMLError):
            return bool(yaml.safe_load(read_checked_yaml(self.config)) == yaml.safe_load(text))
        return False

    def _clear_predictions(self, folder: Path) -> None:
        for path in filter(self._written.owns, _predictions_in(folder)):
            path.unlink()
        for path in (*sorted(folder.glob("map/**/"), reverse=True), folder, folder.parent):
            with suppress(OSError):  # one that holds more stays
                path.rmdir()

    def _find(self, *patterns: str) -> list[Path]:
        return sorted(path for pattern in patterns for path in self.path.glob(pattern))


def _predictions_in(folder: Path) -> list[Path]:
    return [*folder.glob("map/**/*.png"), folder / IMAGE_LIST, folder / RESULT_LIST]


def config_beside(checkpoint: Path) -> Path:
    """The config of a file that carries none. Detectron2's `default_setup` writes it there."""
    if not (config := RunFolder(checkpoint.parent).config).is_file():
        raise UserError(
            f"{checkpoint} carries no config, and {config} is absent: give --config-file"
        )
    return config
