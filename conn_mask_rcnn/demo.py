"""The whole job in a few minutes on a CPU: generate, convert, train, evaluate and predict."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data as sample_photos
from tabulate import tabulate

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.datasets.convert.sources import Options, convert_folders
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.datasets.scenes import write_scenes
from conn_mask_rcnn.datasets.storage import datasets_under, save_dataset
from conn_mask_rcnn.drawing.overlays import overlay
from conn_mask_rcnn.drawing.sheets import contact_sheet, fit_within
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.media.encoding import write_picture
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.rle import decode_mask
from conn_mask_rcnn.ownership import WrittenFiles
from conn_mask_rcnn.plugin import load_config
from conn_mask_rcnn.predict import contents
from conn_mask_rcnn.training.run import train

MODELS = {"Conn Mask R-CNN": "small_conn_mask_rcnn", "ConnNet": "small_connnet"}
PHOTOS = ("astronaut", "chelsea", "coffee", "rocket")

_SCENES = 400
_SHOWN_SCENES = 8
_SCENE_TILE = 192
_PHOTO_HEIGHT = 300
_GAP = 8
_CHECKER_SIDE = 12


def run_demo(output: Path, overrides: Sequence[str] = ()) -> None:
    """Write everything under `output`. `overrides` are KEY VALUE pairs for both trainings."""
    pictures = [output / "predictions.png", output / "zoo.png"]
    written, scenes = WrittenFiles(output), output / "demo_scenes"
    written.check(*pictures, *scenes.rglob("*.*"))
    with datasets_under(output / "datasets"):
        print(f"Generating {_SCENES} labelled scenes, and converting them")
        written.reserve(scenes)
        write_scenes(scenes, _SCENES)
        written.settle(scenes, scenes.rglob("*.*"))
        _convert_scenes(scenes)
        rows, predictors = [], {}
        for title, name in MODELS.items():
            print(f"\nTraining a small {title} from scratch")
            cfg = load_config(f"demo/{name}", overrides)
            cfg.OUTPUT_DIR = str(output / name)
            scores = train(cfg, overwrite=True)["demo_test"]
            maps, instances = scores["saliency"], scores.get("segm", {})
            rows.append((title, instances.get("map_r_50"), maps["max_f"], maps["mae"]))
            predictors[title] = Predictor(RunFolder(cfg.OUTPUT_DIR).final_weights)
        with written.replacing(pictures[0]) as path:
            write_picture(path, _scenes_picture(predictors))

    print("\nRunning the zoo's models on real photos")
    try:
        with written.replacing(pictures[1]) as path:
            write_picture(path, zoo_picture())
    except UserError as error:
        print(f"Skipped, as the zoo cannot be loaded: {error}")
        pictures.pop()
    table = tabulate(rows, ("", "mAP^r@0.5", "max F", "MAE"), floatfmt=".1f", missingval="-")
    print(f"\nOn the test scenes, in percent:\n{table}\n\nPictures:", *pictures, sep="\n")


def zoo_picture() -> np.ndarray:
    """What `instances` finds in each photo, above what `objects` cuts out of it."""
    photos = [getattr(sample_photos, name)() for name in PHOTOS]
    rows = []
    for name, draw in (("instances", contents.overlay), ("objects", contents.cutout)):
        predictor = Predictor(name, eager=True)
        context = contents.Context(predictor.model)
        rows.append([_tile(next(draw(found, context))) for found in predictor(photos)])
    gaps = ((_GAP, 0), (_GAP, 0), (0, 0))
    grid = np.vstack([np.hstack([np.pad(tile, gaps) for tile in row]) for row in rows])
    return grid[_GAP:, _GAP:]


def _tile(picture: np.ndarray) -> np.ndarray:
    """An RGB or RGBA picture at the common height, on a checkerboard, as opaque RGBA."""
    size = round(picture.shape[1] * _PHOTO_HEIGHT / len(picture)), _PHOTO_HEIGHT
    front = Image.fromarray(picture).convert("RGBA").resize(size, Image.Resampling.LANCZOS)
    is_dark = (np.indices(size[::-1]) // _CHECKER_SIDE).sum(0) % 2
    board = Image.fromarray(np.where(is_dark, 222, 246).astype(np.uint8)).convert("RGBA")
    return np.asarray(Image.alpha_composite(board, front))


def _convert_scenes(folder: Path) -> None:
    options = Options(fractions=(0.85, 0, 0.15))
    conversion = convert_folders("instances", folder / "images", folder / "masks", options)
    save_dataset("demo", conversion.splits)


def _scenes_picture(predictors: dict[str, Predictor]) -> np.ndarray:
    """Test scenes in columns: the photo, its labels, and each model's answer."""
    records = load_dataset("demo_test").records[:_SHOWN_SCENES]
    photos = [read_image(record["file_name"]) for record in records]
    tiles = [(photo, "photo") for photo in photos]
    for photo, record in zip(photos, records, strict=True):
        masks = np.array([decode_mask(label["segmentation"]) for label in record["annotations"]])
        tiles.append((_enlarged_overlay(photo, masks), "truth"))
    for title, predictor in predictors.items():
        for photo, found in zip(photos, map(predictor, photos), strict=True):
            masks = found.mask[None] if found.masks is None else found.masks
            tiles.append((_enlarged_overlay(photo, masks, found.scores), title))
    return contact_sheet(tiles, columns=len(records), tile_size=_SCENE_TILE)


def _enlarged_overlay(
    photo: np.ndarray, masks: np.ndarray, scores: np.ndarray | None = None
) -> np.ndarray:
    """On a grey copy of the photo, since the shapes' own colours would hide the masks'."""
    grey = np.asarray(Image.fromarray(fit_within(photo, _SCENE_TILE)).convert("L").convert("RGB"))
    large = [fit_within(mask.astype(np.uint8) * 255, _SCENE_TILE) > 127 for mask in masks]
    return overlay(grey, np.array(large), scores)
