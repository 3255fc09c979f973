"""Which number formats a processor is fast in."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
