"""What makes training on a CPU fast."""

import ctypes
import platform

from timm.layers import Attention
from torch import nn

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It would unmap each one, and fault it in at the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def unfuse_attention(model: nn.Module) -> None:
    """In bfloat16, plain products take under half the time of PyTorch's fused CPU kernel."""
    for module in model.modules():
        if isinstance(module, Attention):
            module.fused_attn = False  # type: ignore[misc]
