"""The charts of a comparison."""

from collections.abc import Mapping

from conn_mask_rcnn.metrics.levels import LEVELS
from conn_mask_rcnn.metrics.matches import RECALLS
from conn_mask_rcnn.reporting import runs
from conn_mask_rcnn.reporting.charts import Chart, Line, Panel
from conn_mask_rcnn.reporting.scored import ScoredInstances, ScoredMaps

# Positions in COCO's ten.
_SHOWN_IOUS = {0.5: 0, 0.7: 4}


def threshold_charts(results: Mapping[str, Mapping[str, ScoredMaps]]) -> list[Chart]:
    """`results` are by dataset, then by method."""
    thresholds = [level / (LEVELS - 1) for level in range(LEVELS)]
    pr_panels, f_panels = [], []
    for dataset, methods in results.items():
        pr_lines, f_lines = [], []
        for method, scored in methods.items():
            summary = scored.summary
            pr_lines.append(Line(method, list(summary.recall_curve), list(summary.precision_curve)))
            f_lines.append(Line(method, thresholds, list(summary.f_curve)))
        pr_panels.append(Panel(dataset, "Recall", "Precision", pr_lines))
        f_panels.append(Panel(dataset, "Threshold", "F", f_lines))
    return [
        Chart("pr_curves", "Precision against recall", pr_panels),
        Chart("f_curves", "F against threshold", f_panels),
    ]


def instance_chart(results: Mapping[str, Mapping[str, ScoredInstances]]) -> Chart:
    panels = []
    for dataset, methods in results.items():
        for iou, row in _SHOWN_IOUS.items():
            lines = [
                Line(method, list(RECALLS), list(scored.precisions[row]))
                for method, scored in methods.items()
                if scored.precisions is not None
            ]
            panels.append(Panel(f"{dataset}, IoU {iou}", "Recall", "Precision", lines))
    return Chart("instance_pr_curves", "Instances: precision against recall", panels)


def learning_chart(logs: Mapping[str, Mapping[str, runs.Curve]]) -> Chart:
    """`logs` are by method, then by key."""
    panels = []
    for key, title, unit in (
        (runs.LOSS_KEY, "Training", "Loss"),
        (runs.VALIDATION_KEY, "Validation", "Score (%)"),
    ):
        if lines := [Line.through(method, log[key]) for method, log in logs.items() if key in log]:
            panels.append(Panel(title, "Iteration", unit, lines))
    return Chart("learning_curves", "Learning curves", panels)
