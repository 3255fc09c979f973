"""`connnet://` in MODEL.WEIGHTS, which lets Detectron2's own checkpointer read our weights."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import torch
from detectron2.utils.file_io import PathHandler

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.zoo import IMAGENET_PREFIX, find_weights
from conn_mask_rcnn.plugin.configuration import restore_config
from conn_mask_rcnn.plugin.foreign_weights import read_imagenet_resnet
from conn_mask_rcnn.plugin.initialization import initialize_model


class ConnnetHandler(PathHandler):
    """Gives a tensors-only .pth file, which lasts as long as the process."""

    def _get_supported_prefixes(self) -> list[str]:
        # Some versions of urllib turn connnet:///a/b into connnet:/a/b on its way here.
        return ["connnet:/"]

    def _get_local_path(self, path: str, force: bool = False, **unused: Any) -> str:
        if path.startswith(IMAGENET_PREFIX):
            content = {"model": read_imagenet_resnet(path), "matching_heuristics": True}
        else:
            weights = find_weights(path)
            overrides = ["MODEL.WEIGHTS", str(weights), "MODEL.DEVICE", "cpu"]
            with torch.random.fork_rng(devices=[]):  # building must not move the caller's seed
                model = initialize_model(
                    restore_config(read_header(weights), overrides), strict=True
                )
            content = {"model": model.state_dict()}
        file = scratch_folder() / "model.pth"
        torch.save(content, file)
        return str(file)

    def _open(self, path: str, mode: str = "r", buffering: int = -1, **unused: Any) -> IO[Any]:
        return Path(self._get_local_path(path)).open(mode, buffering)

    def _exists(self, path: str, **unused: Any) -> bool:
        return self._isfile(path)

    def _isfile(self, path: str, **unused: Any) -> bool:
        try:
            return path.startswith(IMAGENET_PREFIX) or find_weights(path).is_file()
        except ValueError:
            return False


def scratch_folder() -> Path:
    """A new folder, which is removed when this process ends."""
    folder, owner = tempfile.mkdtemp(prefix="connnet-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a forked worker
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)
