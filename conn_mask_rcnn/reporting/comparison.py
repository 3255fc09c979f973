"""Comparing training runs, folders of saliency maps and COCO results, on any number of datasets."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.errors import UserError, printable
from conn_mask_rcnn.metrics import mistakes
from conn_mask_rcnn.reporting import curves, differences, runs
from conn_mask_rcnn.reporting.figure import make_grid
from conn_mask_rcnn.reporting.gallery import make_gallery
from conn_mask_rcnn.reporting.report import Report
from conn_mask_rcnn.reporting.scored import Scored, ScoredInstances, ScoredMaps
from conn_mask_rcnn.reporting.tables import Row
from conn_mask_rcnn.reporting.truths import (
    Results,
    Truths,
    dataset_truths,
    find_results,
    holds_instances,
)


@dataclass(frozen=True)
class Options:
    """What a comparison shows.

    Attributes:
        class_agnostic: whether to take all instances as one class.
        gallery_size: how many images to show of each kind.
        figure: the images of the figure, as `make_grid` takes them.
        renamed: what to call some of the datasets. Those of one name share their columns.
    """

    class_agnostic: bool = False
    gallery_size: int = 5
    figure: Sequence[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)


def compare(
    sources: Mapping[str, Path], truths: Sequence[Truths | str] = (), options: Options | None = None
) -> Report:
    """Report on `sources`, which are runs or a method's results, by the name to show for each.

    Results are scored against `truths`, where a name is a converted dataset's. A run is shown on
    its own test sets.
    """
    options = options or Options()
    if options.gallery_size < 0:
        raise UserError(f"a gallery cannot show {options.gallery_size} images")
    for source in sources.values():
        if not source.exists():
            raise UserError(f"{source}: no such folder or file")
        if not truths and not (run := RunFolder(source)).is_run():
            raise UserError(
                f"{source}: not a run, as it has no {run.results.name} or {run.metrics.name}. "
                "For a method's results, give the ground truth with --truth or --dataset"
            )
    with TemporaryDirectory() as scratch:
        comparison = _Comparison(Path(scratch), options)
        for method, source in sources.items():
            if RunFolder(source).is_run():
                comparison.add_run(method, source)
            else:
                comparison.add_results(method, source, truths)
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


class _Comparison:
    """Gathers a report one source at a time. Datasets' masks are kept under `scratch`."""

    def __init__(self, scratch: Path, options: Options) -> None:
        self._options = options
        self._report = Report("Comparison")
        self._load = cache(partial(dataset_truths, scratch=scratch))
        # By dataset, then by method.
        self._maps: dict[str, dict[str, ScoredMaps]] = defaultdict(dict)
        self._instances: dict[str, dict[str, ScoredInstances]] = defaultdict(dict)
        self._logs: dict[str, dict[str, runs.Curve]] = {}  # by method, then by key

    def add_results(self, method: str, source: Path, sets: Sequence[Truths | str]) -> None:
        loaded = [self._load(each) if isinstance(each, str) else each for each in sets]
        found = [find_results(source, truths, is_only_set=len(sets) == 1) for truths in loaded]
        if not any(results.maps or results.instances for results in found):
            raise UserError(
                f"{source} has no results for {', '.join(truths.name for truths in loaded)}: "
                "maps in a folder of that name, or for instances a COCO file. --pool scores the "
                "subfolders of --truth as one dataset"
            )
        for truths, results in zip(loaded, found, strict=True):
            if results.maps or results.instances:
                self._add_row(method, truths.name, self._score(method, results, truths))
            else:
                self._report.notes.append(self._note_on_lack(method, source, truths))

    def add_run(self, method: str, run: Path) -> None:
        self._logs[method] = runs.read_curves(run)
        if not RunFolder(run).is_finished():
            self._report.notes.append(f"{method} has not finished, so it has no scores.")
            return
        for dataset, scores in runs.read_scores(run).items():
            rescored = self._score_saved(method, RunFolder(run).predictions(dataset), dataset)
            self._add_row(method, dataset, rescored | scores)

    def finish(self) -> Report:
        report, size = self._report, self._options.gallery_size
        results: list[tuple[str, Mapping[str, Scored]]] = [
            *self._maps.items(),
            *self._instances.items(),
        ]
        chosen = [self._shown_image(image) for image in self._options.figure]
        report.grid = make_grid(dict(results), report.table.methods, chosen)
        for dataset, methods in results:
            report.differences += differences.differences_from_first(dataset, methods)
            if size:
                report.galleries += [
                    make_gallery(dataset, method, scored, size)
                    for method, scored in methods.items()
                ]
        report.charts = [
            *curves.threshold_charts(self._maps),
            curves.instance_chart(self._instances),
            curves.learning_chart(self._logs),
        ]
        if self._instances and size:
            report.protocols.append(mistakes.PROTOCOL)
        if report.differences:
            report.protocols.append(differences.PROTOCOL)
        report.notes = list(dict.fromkeys(report.notes))
        return report

    def _shown(self, dataset: str) -> str:
        return self._options.renamed.get(dataset, dataset)

    def _shown_image(self, image: str) -> str:
        dataset, slash, name = image.partition("/")
        return self._shown(dataset) + slash + name

    def _note_on_lack(self, method: str, source: Path, truths: Truths) -> str:
        note = f"{method} has no results on {self._shown(truths.name)}"
        if holds_instances(source, truths.name):
            note += " but instances, whose truth must be a COCO file: `connnet convert` makes one"
        return f"{note}."

    def _add_row(self, method: str, dataset: str, scores: dict[str, float]) -> None:
        row = Row(self._shown(dataset), method, scores)
        if row.dataset in [other.dataset for other in self._report.rows if other.method == method]:
            raise UserError(f"{method} has two datasets that are called {row.dataset}")
        self._report.rows.append(row)

    def _score_saved(self, method: str, folder: Path, dataset: str) -> dict[str, float]:
        """A run that was copied without its predictions or datasets still has its own scores."""
        if not folder.is_dir():
            self._report.notes.append(f"No curves or gallery for {method}: {folder} is missing.")
            return {}
        try:
            truths = self._load(dataset)
        except UserError as error:
            cause = str(error).splitlines()[0]
            self._report.notes.append(f"No curves or gallery on {dataset}: {cause}")
            return {}
        return self._score(method, find_results(folder, truths, is_only_set=True), truths)

    def _score(self, method: str, results: Results, truths: Truths) -> dict[str, float]:
        dataset, options = self._shown(truths.name), self._options
        scores: dict[str, float] = {}
        if results.maps:
            scored = ScoredMaps(results.maps, truths, printable(method))
            self._maps[dataset][method] = scored
            scores |= scored.scores
            if empty := scored.summary.empty_truths:
                self._report.notes.append(
                    f"{empty} of the {scored.summary.images} images of {dataset} have no object, "
                    "and count 0 in precision, recall and F."
                )
        if results.instances:
            found = ScoredInstances(
                results.instances, truths, class_agnostic=options.class_agnostic
            )
            self._instances[dataset][method] = found
            scores |= found.scores | found.breakdown
        return scores
