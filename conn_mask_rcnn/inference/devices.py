"""Choosing where a model runs."""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path

from conn_mask_rcnn.errors import UserError


def choose_device(requested: str = "auto") -> str:
    """A torch device name. "auto" takes the GPU if there is one."""
    # Asking torch takes over a second, which a machine without a GPU's driver can save.
    if requested == "cpu" or (requested == "auto" and not _has_gpu_driver()):
        return "cpu"
    if requested == "auto" and not find_spec("torch"):
        advice = "install conn_mask_rcnn[torch] to use it, or choose the device cpu"
        print(f"Note: this machine's GPU goes unused: {advice}", file=sys.stderr)
        return "cpu"
    import torch

    if requested == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(0, device=requested)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"cannot use the device {requested!r}: {error!s:.200}") from error
    return requested


def _has_gpu_driver() -> bool:
    """NVIDIA's library, which is what torch loads, or the device file of AMD's ROCm."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()
    return True
