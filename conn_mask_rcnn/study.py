"""The protocol of the paper on Mask R-CNN against FCN.

K-fold validation picks the best iteration. Repeats on all the training data then stop there, and
give a mean and a standard deviation on each test set.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from detectron2.config import CfgNode

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.config.values import PLACE_KEYS, differences, flatten
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.plugin.catalog import get_dataset
from conn_mask_rcnn.reporting.charts import Chart
from conn_mask_rcnn.reporting.folds import FoldCurves, read_folds
from conn_mask_rcnn.reporting.report import Report
from conn_mask_rcnn.reporting.runs import read_scores
from conn_mask_rcnn.reporting.tables import Row, mean_row
from conn_mask_rcnn.training.run import train
from conn_mask_rcnn.training.solver import last_iteration

# How often a fold is validated where the config has no TEST.EVAL_PERIOD.
_DEFAULT_VALIDATIONS = 20


def run_study(
    configs: Mapping[str, CfgNode], output: Path, *, folds: int = 5, repeats: int = 5
) -> Report:
    """Study each config in `output/<its name>`. Finished runs are skipped, and others resumed.

    Args:
        configs: the configs, by the name to show for each.
        output: the folder for the runs.
        folds: K of the K-fold validation. 0 trains none. The repeats then follow the folds that
            an earlier call finished, if there are any, and otherwise the config's own schedule.
        repeats: how often to train on all of the data. 0 trains none.
    """
    if folds < 0 or folds == 1 or repeats < 0 or folds + repeats == 0:
        raise UserError(
            f"a study cannot have {folds} folds and {repeats} repeats: it needs at least 2 folds "
            "or 1 repeat, and 0 leaves that half out"
        )
    studies = [_Study(name, cfg, output / name, folds, repeats) for name, cfg in configs.items()]
    for study in studies:  # A mistake in the last config should not wait for the first to train.
        study.check()
    report, panels = Report("Study"), []
    for study in studies:
        curves = study.validate()
        if curves:
            panels.append(curves.to_panel(study.name))
            report.notes.append(
                f"{study.name}: the mean of {len(curves.folds)} folds peaks at iteration "
                f"{curves.best_iteration:,}, with {curves.mean[curves.best_iteration]:.2f}%."
            )
        iterations = curves.best_iteration if curves else last_iteration(study.cfg)
        if repeats:
            report.rows += study.repeat(iterations)
            report.notes.append(
                f"{study.name}: the scores are the mean and sample standard deviation of "
                f"{repeats} run(s) of {iterations:,} iterations."
            )
    report.charts.append(Chart("fold_curves", "Validation of each fold", panels))
    return report


class _Study:
    """The runs of one config."""

    def __init__(self, name: str, cfg: CfgNode, folder: Path, folds: int, repeats: int) -> None:
        self.name, self.cfg, self._folder, self._repeats = name, cfg, folder, repeats
        self._folds = folds or _count_earlier_folds(folder)

    def check(self) -> None:
        if not self.cfg.DATASETS.TRAIN:
            raise UserError(f"{self.name}: DATASETS.TRAIN is empty")
        if self._folds and any("@" in dataset for dataset in self.cfg.DATASETS.TRAIN):
            raise UserError(f"{self.name}: DATASETS.TRAIN has a fold, which cannot be folded again")
        if self._repeats and not self.cfg.DATASETS.TEST:
            raise UserError(f"{self.name}: DATASETS.TEST is empty, so repeats would score nothing")
        suffix = f"@1of{self._folds}" if self._folds else ""
        datasets = [dataset + suffix for dataset in self.cfg.DATASETS.TRAIN]
        if self._repeats:
            datasets += self.cfg.DATASETS.TEST
        for dataset in datasets:
            get_dataset(dataset)
        for fold in self._fold_configs():
            _refuse_other_settings(fold)

    def validate(self) -> FoldCurves | None:
        runs = [_finish(fold) for fold in self._fold_configs()]
        return read_folds(runs) if runs else None

    def repeat(self, iterations: int) -> list[Row]:
        results = [read_scores(_finish(cfg)) for cfg in self._repeat_configs(iterations)]
        return [
            mean_row(dataset, self.name, [scores[dataset] for scores in results])
            for dataset in self.cfg.DATASETS.TEST
        ]

    def _fold_configs(self) -> Iterator[CfgNode]:
        for number in range(1, self._folds + 1):
            fold = f"{number}of{self._folds}"
            cfg = self._config_of(f"fold_{fold}")
            cfg.DATASETS.VAL = tuple(f"{name}@{fold}" for name in cfg.DATASETS.TRAIN)
            cfg.DATASETS.TRAIN = tuple(f"{name}@not{fold}" for name in cfg.DATASETS.TRAIN)
            cfg.DATASETS.TEST = ()
            default_period = max(1, last_iteration(cfg) // _DEFAULT_VALIDATIONS)
            cfg.TEST.EVAL_PERIOD = cfg.TEST.EVAL_PERIOD or default_period
            yield cfg

    def _repeat_configs(self, iterations: int) -> Iterator[CfgNode]:
        for index in range(self._repeats):
            cfg = self._config_of(f"repeat_{index + 1}")
            cfg.SEED += index
            cfg.DATASETS.VAL, cfg.TEST.EVAL_PERIOD = (), 0
            # MAX_ITER stays, as the folds found the peak under its learning-rate schedule.
            cfg.SOLVER.STOP_ITER = iterations
            yield cfg

    def _config_of(self, run: str) -> CfgNode:
        cfg = self.cfg.clone()
        cfg.defrost()
        cfg.OUTPUT_DIR = str(self._folder / run)
        cfg.SEED = max(cfg.SEED, 0)  # Detectron2's -1 asks for a random one.
        return cfg


def _count_earlier_folds(folder: Path) -> int:
    """The K of the one complete set of folds in `folder`, or 0 if no fold was ever started."""
    endings = (run.name.removeprefix("fold_1of") for run in folder.glob("fold_1of*/"))
    counts = [int(ending) for ending in endings if ending.isdecimal()]
    if not counts:
        return 0
    complete = [
        count
        for count in counts
        if all(RunFolder(folder / f"fold_{k + 1}of{count}").is_finished() for k in range(count))
    ]
    if len(complete) != 1:
        raise UserError(
            f"{folder}: holds folds that are unfinished or of several sizes. "
            "Say with --folds which are to choose the iteration"
        )
    return complete[0]


def _finish(cfg: CfgNode) -> Path:
    """Train whatever is left of a run, and return its folder."""
    run = Path(cfg.OUTPUT_DIR)
    _refuse_other_settings(cfg)
    if not RunFolder(run).is_finished():
        write_atomically(_settings_path(run), json.dumps(_settings(cfg), indent=1))
        train(cfg, resume=True)
    return run


def _refuse_other_settings(cfg: CfgNode) -> None:
    """Skipping or resuming a run of other settings would report it under the wrong ones."""
    run = Path(cfg.OUTPUT_DIR)
    if not (RunFolder(run).is_finished() or RunFolder(run).last_checkpoint()):
        return
    before = {key: json.loads(text) for key, text in read_json(_settings_path(run)).items()}
    changed = differences(before, cfg).items()
    if changes := [f"{key} was {then} and is now {now}" for key, (then, now) in changed]:
        raise UserError(
            f"{run}: was trained with other settings ({'; '.join(changes)}). "
            "Delete it, or choose another --output"
        )


def _settings_path(run: Path) -> Path:
    return run.parent / "settings" / f"{run.name}.json"


def _settings(cfg: CfgNode) -> dict[str, str]:
    """What was asked for, by dotted key. A run's own config holds what the trainer chose."""
    return {key: json.dumps(value) for key, value in flatten(cfg).items() if key not in PLACE_KEYS}
