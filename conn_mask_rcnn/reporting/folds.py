"""The outcome of k-fold validation: the folds' learning curves, and the iteration they point to."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.reporting.charts import Line, Panel
from conn_mask_rcnn.reporting.runs import VALIDATION_KEY, Curve, read_curves


@dataclass(frozen=True)
class FoldCurves:
    """Each fold's validation score, and their mean at the iterations that all of them scored."""

    folds: list[Curve]
    mean: Curve

    @property
    def best_iteration(self) -> int:
        """The number of iterations after which the mean peaks: the fewest, in a tie."""
        return max(self.mean, key=self.mean.__getitem__)

    def to_panel(self, title: str) -> Panel:
        lines = [Line.through(f"fold {k}", curve) for k, curve in enumerate(self.folds, start=1)]
        lines.append(Line.through("mean", self.mean, is_bold=True))
        return Panel(title, "Iteration", "Validation score (%)", lines, self.best_iteration)


def read_folds(runs: Sequence[Path]) -> FoldCurves:
    folds = [read_curves(run).get(VALIDATION_KEY, {}) for run in runs]
    shared = [iteration for iteration in folds[0] if all(iteration in fold for fold in folds)]
    if not shared:
        logs = ", ".join(str(RunFolder(run).metrics) for run in runs)
        raise UserError(f"{logs}: there is no iteration at which all of these log {VALIDATION_KEY}")
    return FoldCurves(folds, {i: statistics.fmean(fold[i] for fold in folds) for i in shared})
