"""The trained models that ship in the package."""

from pathlib import Path

from conn_mask_rcnn.errors import UserError

ZOO_NAMES = ("objects", "objects-fast", "instances", "instances-fast")


def find_weights(model: str | Path) -> Path:
    """The file of a zoo name, or else the file `model`, or the final weights of that run folder."""
    is_zoo = isinstance(model, str) and model in ZOO_NAMES
    path = (
        Path(__file__).with_name("zoo_weights") / f"{model}.safetensors" if is_zoo else Path(model)
    )
    if path.is_dir():
        from conn_mask_rcnn.checkpoints.run_folder import RunFolder  # too slow for `--help`

        path = RunFolder(path).final_weights
    if not path.is_file():
        raise UserError(f"{path}: no such weights file. The zoo has {', '.join(ZOO_NAMES)}")
    return path
