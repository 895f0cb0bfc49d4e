"""What arithmetic the hardware really has. Emulated, bf16 is slower than fp32."""

import torch


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(device):  # PyTorch answers for the current GPU, and a machine's GPUs may differ.
            return torch.cuda.is_bf16_supported(including_emulation=False)
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can rule it out.
    return device.type == "cpu" and is_allowed and torch.cpu._is_avx512_bf16_supported()


def has_avx2(device: torch.device) -> bool:
    """Whether this is an x86 CPU on which oneDNN and OpenVINO have their fast kernels."""
    return device.type == "cpu" and torch.cpu._is_avx2_supported()


def fast_math(device: torch.device, enabled: bool = True) -> torch.autocast:
    """A context in which matrix products run in bf16 where the hardware has it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bf16(device))
