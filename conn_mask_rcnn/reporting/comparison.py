"""Comparing training runs and folders of saliency maps."""

import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.errors import UserError, printable
from conn_mask_rcnn.metrics import boundary, instances, maps
from conn_mask_rcnn.metrics.folders import score_folder
from conn_mask_rcnn.reporting import runs
from conn_mask_rcnn.reporting.charts import Chart, Line, Panel
from conn_mask_rcnn.reporting.gallery import make_gallery
from conn_mask_rcnn.reporting.report import Report
from conn_mask_rcnn.reporting.tables import Row
from conn_mask_rcnn.reporting.truths import Truths, dataset_truths


def compare(
    sources: Mapping[str, Path],
    truths: Truths | str | None = None,
    *,
    structure: bool = False,
    gallery_size: int = 5,
) -> Report:
    """Report on `sources`, which are runs or folders of maps, by the name to show for each.

    Args:
        truths: what the folders of maps are scored against: masks, or a converted dataset's name.
            A run is shown on its own test sets.
        structure: whether to add S-measure, E-measure and weighted F.
        gallery_size: how many of the best and of the worst images to show.
    """
    if gallery_size < 0:
        raise UserError(f"a gallery cannot show {gallery_size} images")
    for folder in sources.values():
        if not folder.is_dir():
            raise UserError(f"{folder}: no such folder")
        if truths is None and not (run := RunFolder(folder)).is_run():
            raise UserError(
                f"{folder}: not a run, as it has no {run.results.name} or {run.metrics.name}. "
                "For a folder of maps, give the ground truth with --truth or --dataset"
            )
    with TemporaryDirectory() as scratch:
        comparison = _Comparison(Path(scratch), structure, gallery_size)
        for method, folder in sources.items():
            if RunFolder(folder).is_run():
                comparison.add_run(method, folder)
            elif truths is not None:
                comparison.add_maps(method, folder, truths)
    return comparison.finish()


def name_paths(paths: Sequence[Path]) -> list[str]:
    """Name each path by its shortest end that no other shares. No name is an absolute path."""
    all_parts = [Path(os.path.normpath(path.absolute())).parts[1:] for path in paths]
    names = []
    for path, parts in zip(paths, all_parts, strict=True):
        if all_parts.count(parts) > 1:
            raise UserError(f"{path}: given twice")
        length = 1
        while sum(other[-length:] == parts[-length:] for other in all_parts) > 1:
            length += 1
        names.append("/".join(parts[-length:]))
    return names


def protocols_for(rows: Sequence[Row]) -> list[str]:
    """The definitions of the scores in `rows`."""
    keys = {key for row in rows for key in row.scores}
    protocols = {"max_f": maps.PROTOCOL, "boundary_f": boundary.PROTOCOL, "ap": instances.PROTOCOL}
    if "s_measure" in keys:
        from conn_mask_rcnn.metrics import structure  # An optional dependency.

        protocols["s_measure"] = structure.PROTOCOL
    return [protocol for key, protocol in protocols.items() if key in keys]


class _Comparison:
    """Gathers a report one source at a time. Datasets' masks are kept under `scratch`."""

    def __init__(self, scratch: Path, structure: bool, gallery_size: int) -> None:
        self._scratch, self._structure, self._gallery_size = scratch, structure, gallery_size
        self._report = Report("Comparison")
        self._datasets: dict[str, Truths] = {}
        self._summaries: dict[str, dict[str, maps.MapSummary]] = {}  # By dataset, then method.
        self._logs: dict[str, dict[str, runs.Curve]] = {}  # By method, then key.

    def add_maps(self, method: str, folder: Path, truths: Truths | str) -> None:
        if isinstance(truths, str):
            truths = self._load(truths)
        if (folder / "map").is_dir():  # As `connnet predict` writes it.
            folder /= "map"
        self._report.rows.append(Row(truths.name, method, self._score(method, folder, truths)))

    def add_run(self, method: str, run: Path) -> None:
        self._logs[method] = runs.read_curves(run)
        if not RunFolder(run).is_finished():
            self._report.notes.append(f"{method} has not finished, so it has no scores.")
            return
        for dataset, scores in runs.read_scores(run).items():
            rescored = self._score_saved_maps(
                method, RunFolder(run).predictions(dataset) / "map", dataset
            )
            self._report.rows.append(Row(dataset, method, rescored | scores))

    def finish(self) -> Report:
        self._report.charts = [*_threshold_charts(self._summaries), _learning_chart(self._logs)]
        self._report.protocols = protocols_for(self._report.rows)
        self._report.notes = list(dict.fromkeys(self._report.notes))
        return self._report

    def _load(self, dataset: str) -> Truths:
        if dataset not in self._datasets:
            self._datasets[dataset] = dataset_truths(dataset, self._scratch)
        return self._datasets[dataset]

    def _score_saved_maps(self, method: str, folder: Path, dataset: str) -> dict[str, float]:
        """A run that was copied here without its maps or datasets still has its own scores."""
        if not folder.is_dir():
            self._report.notes.append(f"No curves or gallery for {method}: {folder} is missing.")
            return {}
        try:
            truths = self._load(dataset)
        except UserError as error:
            cause = str(error).splitlines()[0]
            self._report.notes.append(f"No curves or gallery on {dataset}: {cause}")
            return {}
        return self._score(method, folder, truths)

    def _score(self, method: str, folder: Path, truths: Truths) -> dict[str, float]:
        scoring = score_folder(folder, truths.masks, boundary=True, structure=self._structure)
        files = list(tqdm(scoring, printable(method), unit=" maps", leave=False, disable=None))
        summary = maps.summarize_maps(file.score for file in files)
        self._summaries.setdefault(truths.name, {})[method] = summary
        if summary.empty_truths:
            self._report.notes.append(
                f"{summary.empty_truths} of the {summary.images} images of {truths.name} have no "
                "object, and count 0 in precision, recall and F."
            )
        if self._gallery_size:
            self._report.galleries.append(make_gallery(method, truths, files, self._gallery_size))
        extras = {key: statistics.fmean(f.extras[key] for f in files) for key in files[0].extras}
        return summary.scores | extras


def _threshold_charts(summaries: dict[str, dict[str, maps.MapSummary]]) -> list[Chart]:
    thresholds = [level / (maps.LEVELS - 1) for level in range(maps.LEVELS)]
    pr_panels, f_panels = [], []
    for dataset, methods in summaries.items():
        pr_lines, f_lines = [], []
        for method, summary in methods.items():
            pr_lines.append(Line(method, list(summary.recall_curve), list(summary.precision_curve)))
            f_lines.append(Line(method, thresholds, list(summary.f_curve)))
        pr_panels.append(Panel(dataset, "Recall", "Precision", pr_lines))
        f_panels.append(Panel(dataset, "Threshold", "F", f_lines))
    return [
        Chart("pr_curves", "Precision against recall", pr_panels),
        Chart("f_curves", "F against threshold", f_panels),
    ]


def _learning_chart(logs: dict[str, dict[str, runs.Curve]]) -> Chart:
    panels = []
    for key, title, unit in (
        (runs.LOSS_KEY, "Training", "Loss"),
        (runs.VALIDATION_KEY, "Validation", "Score (%)"),
    ):
        if lines := [Line.through(method, log[key]) for method, log in logs.items() if key in log]:
            panels.append(Panel(title, "Iteration", unit, lines))
    return Chart("learning_curves", "Learning curves", panels)
