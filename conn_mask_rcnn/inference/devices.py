"""Choosing where a model runs."""

import shutil

from conn_mask_rcnn.errors import UserError


def choose_device(requested: str = "auto") -> str:
    """A torch device name. "auto" takes the GPU if there is one."""
    # Asking torch takes over a second, which a machine without NVIDIA's driver can save.
    if requested == "cpu" or (requested == "auto" and not shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    if requested == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(0, device=requested)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"cannot use the device {requested!r}: {error!s:.200}") from error
    return requested
