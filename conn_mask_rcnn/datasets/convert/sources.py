"""From a public release, a pair of folders, a COCO file or predictions to a stored dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from conn_mask_rcnn.datasets.classes import renumbered
from conn_mask_rcnn.datasets.coco import (
    IMAGE_LIST,
    RESULT_LIST,
    describing,
    parse_coco,
    read_coco,
    settle_crowds,
)
from conn_mask_rcnn.datasets.convert.box_masks import BoxMasker
from conn_mask_rcnn.datasets.convert.boxes import read_boxes
from conn_mask_rcnn.datasets.convert.discovery import Release
from conn_mask_rcnn.datasets.convert.instance_masks import MaskDivider
from conn_mask_rcnn.datasets.convert.labelling import SALIENT_CATEGORIES, Labeller
from conn_mask_rcnn.datasets.convert.pairing import pair_folders
from conn_mask_rcnn.datasets.convert.yolo import LineKind
from conn_mask_rcnn.datasets.layouts import Kind, Layout
from conn_mask_rcnn.datasets.names import images_by_name
from conn_mask_rcnn.datasets.rectangles import is_rectangle
from conn_mask_rcnn.datasets.splits import split_by_fractions, split_by_lists
from conn_mask_rcnn.datasets.storage import Split
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.listing import list_files, naming, unread_pictures
from conn_mask_rcnn.predict.ledger import refuse_changed_photos
from conn_mask_rcnn.problems import refuse_if_any


@dataclass(frozen=True)
class Options:
    """Without `fractions`, `lists` or `into`, a source that has no splits becomes `all`.

    Attributes:
        fractions: Shares of train, val and test.
        lists: For each split, a file that names its images.
        into: The one split that takes every image.
        labels_as_stored, loose_names, foreground: See `Labeller`.
        crowds_as_objects: Take each crowd of a COCO file as one object.
        one_class: Call every object "salient".
        yolo_lines: What long lines of YOLO labels hold. By default the labels are asked.
    """

    fractions: Sequence[float] | None = None
    lists: Mapping[str, Path] = field(default_factory=dict)
    into: str | None = None
    labels_as_stored: bool = False
    loose_names: bool = False
    crowds_as_objects: bool = False
    one_class: bool = False
    foreground: Sequence[int] = ()
    yolo_lines: LineKind | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.fractions, self.lists, self.into))) > 1:
            raise UserError("give only one of --split, --into and the split lists")

    def labeller(self) -> Labeller:
        return Labeller(self.labels_as_stored, self.loose_names, self.foreground)


@dataclass(frozen=True)
class Conversion:
    """Splits that are ready for `save_dataset`, and what the user should know about them."""

    splits: dict[str, Split]
    rotated_photos: set[Path]
    notes: list[str]


def convert_folders(kind: Kind, images: Path, masks: Path, options: Options) -> Conversion:
    labeller = options.labeller()
    whole = labeller.from_masks(images, pair_folders(images, masks), kind)
    return _divide(whole, options, labeller)


def convert_coco(path: Path, images: Path, options: Options) -> Conversion:
    labeller = options.labeller()
    coco = settle_crowds(read_coco(path), path, as_objects=options.crowds_as_objects)
    whole = _with_classes(labeller.from_coco(coco, path, images), options)
    conversion = _divide(whole, options, labeller)
    masks = [label["segmentation"] for record in whole.records for label in record["annotations"]]
    if masks and all(is_rectangle(mask, mask) for mask in masks):
        conversion.notes.append(
            "every mask is a rectangle. If they are boxes, `connnet convert boxes` outlines them"
        )
    return conversion


def convert_boxes(
    labels: Path, images: Path, options: Options, masker: BoxMasker, class_names: Path | None = None
) -> Conversion:
    """A model-labelled dataset, from VOC XML, YOLO text or COCO JSON."""
    labeller = options.labeller()
    coco = read_boxes(
        labels,
        images,
        class_names=class_names,
        yolo_lines=options.yolo_lines,
        labels_as_stored=options.labels_as_stored,
        loose_names=options.loose_names,
    )
    coco = settle_crowds(coco, labels, as_objects=options.crowds_as_objects)
    # Divided first, so that the model spends no time on photos that no list names.
    conversion = _divide(labeller.from_coco(coco, labels, images), options, labeller)
    splits = {key: masker(split, key) for key, split in conversion.splits.items()}
    splits = {key: _with_classes(split, options) for key, split in splits.items()}
    unlabelled = len(images_by_name(images)) - len(coco.records)
    counts = masker.tally | Counter({"photos left out, as they have no labels": unlabelled})
    notes = [f"{what}: {count:,}" for what, count in counts.items()]
    if all(name.isdecimal() for name in coco.categories.values()) and not options.one_class:
        notes.append("the classes are called by their numbers. --class-names FILE names them")
    return replace(conversion, splits=splits, notes=conversion.notes + notes)


def divide_masks(conversion: Conversion, divider: MaskDivider) -> Conversion:
    """A dataset of binary masks as one of model-labelled instances."""
    splits = {key: divider(split, key) for key, split in conversion.splits.items()}
    notes = [f"{what}: {count:,}" for what, count in divider.tally.items()]
    return replace(conversion, splits=splits, notes=conversion.notes + notes)


def convert_predictions(folder: Path, images: Path, options: Options) -> Conversion:
    """A model-labelled dataset, from the instances that `connnet predict` wrote to `folder`."""
    if not (folder / RESULT_LIST).is_file():
        raise UserError(
            f"{folder}: not a folder with {RESULT_LIST}. First predict with --save instances"
        )
    results, listed = read_json(folder / RESULT_LIST), read_json(folder / IMAGE_LIST)
    with describing(folder, "an entry of its lists"):
        names = {r["category_id"]: r.get("category_name") for r in results} or {1: None}
        models = sorted({image.get("model", "a model") for image in listed})
    names = SALIENT_CATEGORIES if names == {1: None} else names
    categories = [{"id": key, "name": name} for key, name in names.items()]
    content = {"annotations": results, "images": listed, "categories": categories}
    coco, labeller = parse_coco(content, folder), options.labeller()
    # These names are exact, so a photo that only shares a stem with one is another photo.
    absent = [r["file_name"] for r in coco.records if not (images / r["file_name"]).is_file()]
    refuse_if_any(absent, f"{images} lacks photos that {folder / IMAGE_LIST} lists")
    refuse_changed_photos(folder, images)
    whole = replace(labeller.from_coco(coco, folder, images), labelled_by=" and ".join(models))
    return _divide(whole, options, labeller)


def convert_release(layout: Layout, source: Path, options: Options) -> Conversion:
    release = Release(layout, source)
    found, official_lists = release.pairs(), release.lists()
    has_split_folders = "all" not in found
    if (has_split_folders or official_lists) and (options.fractions or options.into):
        raise UserError(f"{source} has {layout.title}'s own splits: leave out --split and --into")
    if has_split_folders and options.lists:
        raise UserError(f"{layout.title} is split by its folders: leave out the split lists")
    uses = Counter(pair.name for _, pairs in found.values() for pair in pairs)
    refuse_if_any([name for name in uses if uses[name] > 1], f"{source}: names in two splits")

    labeller = options.labeller()
    splits = {
        split: labeller.from_masks(images, pairs, layout.kind, layout.annotator_votes)
        for split, (images, pairs) in found.items()
    }
    if has_split_folders:
        notes = [f"{source} has no {key} split" for key in layout.folders if key not in found]
        return _conclude(splits, labeller, notes)
    lists = official_lists | dict(options.lists)
    # The rest is only the official split when every other list is there to take its share.
    has_other_lists = layout.lists.keys() - lists.keys() == {layout.unlisted}
    unlisted = layout.unlisted if has_other_lists else None
    conversion = _divide(splits["all"], replace(options, lists=lists), labeller, unlisted)
    missing = [names[0] for key, names in layout.lists.items() if key not in {*lists, unlisted}]
    if missing:
        conversion.notes.append(f"official split lists not found: {', '.join(missing)}")
    return conversion


def _with_classes(split: Split, options: Options) -> Split:
    if not options.one_class:
        return split
    return replace(split, categories=SALIENT_CATEGORIES, records=renumbered(split.records))


def _divide(
    whole: Split, options: Options, labeller: Labeller, unlisted: str | None = None
) -> Conversion:
    names = [record["file_name"] for record in whole.records]
    if options.lists:
        members = split_by_lists(names, options.lists)
    elif options.fractions:
        members = split_by_fractions(names, options.fractions)
    else:
        members = {options.into or "all": list(range(len(names)))}
    notes = []
    if rest := sorted(set(range(len(names))).difference(*members.values())):
        if unlisted:
            members[unlisted] = rest
        else:
            notes.append(f"images left out because no list names them: {len(rest):,}")
    splits = {
        split: replace(whole, records=[whole.records[position] for position in positions])
        for split, positions in members.items()
    }
    return _conclude(splits, labeller, notes)


def _conclude(splits: dict[str, Split], labeller: Labeller, notes: list[str]) -> Conversion:
    folders = dict.fromkeys(split.image_root for split in splits.values())
    notes += unread_pictures([path for f in folders for path in list_files(f, recursive=True)])
    notes += naming("only the first page or frame is read of", sorted(labeller.paged))
    return Conversion(splits, labeller.rotated, notes)
