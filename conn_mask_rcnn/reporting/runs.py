"""Reading what a training run leaves in its OUTPUT_DIR."""

import json
import math
from collections import defaultdict
from pathlib import Path

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError

LOSS_KEY = "total_loss"
VALIDATION_KEY = "val/score"

# A logged value by the number of iterations done, in ascending order.
Curve = dict[int, float]


def read_scores(run: Path) -> dict[str, dict[str, float]]:
    """A finished run's scores, as fractions, by test set and then by key."""
    path = RunFolder(run).results
    try:
        return {
            dataset: {key: value / 100 for task in tasks.values() for key, value in task.items()}
            for dataset, tasks in read_json(path).items()
        }
    except (AttributeError, TypeError) as error:
        raise UserError(f"{path}: expected scores by dataset, then by task, then by key") from error


def read_curves(run: Path) -> dict[str, Curve]:
    """Every logged number of a run, which may be unfinished, by key.

    A kill can tear a line of the log, and a resumed run logs some iterations again. Torn lines
    are skipped, and the later of two entries counts.
    """
    path = RunFolder(run).metrics
    curves: dict[str, Curve] = defaultdict(dict)
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if not (isinstance(entry, dict) and isinstance(entry.get("iteration"), int)):
            raise UserError(f'{path}: not a training log, whose lines each have an "iteration"')
        done = entry.pop("iteration") + 1
        for key, value in entry.items():
            if isinstance(value, int | float) and math.isfinite(value):
                curves[key][done] = value
    return {key: dict(sorted(curve.items())) for key, curve in curves.items()}
