"""PyTorch's two kernels for 8-bit matrix products on x86. Neither is public API, so each is tested before use."""

import warnings
from typing import Any, Protocol

import torch

MAX_WEIGHT = 127
# Without VNNI, the kernels add pairs of products in 16 bits, which overflows unless activations fit in 7 bits.
MAX_ACTIVATION = 63
ZERO_POINT = 64


class Int8Kernel(Protocol):
    def __init__(self, weight: Any, scales: Any) -> None:
        """`weight` is an int8 matrix of outputs x inputs, and `scales` has a factor for each of its rows."""

    def multiply(self, rows: Any) -> Any:
        """Return the float product of the weight and `rows`, whose values are within ±1. May overwrite `rows`."""


class FbgemmKernel:
    """Up to four times as fast as `OnednnKernel` for the few rows of a decode pass, but PyTorch has deprecated it."""

    def __init__(self, weight: Any, scales: Any) -> None:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            zero_points = torch.zeros(len(weight), dtype=torch.long)
            quantized = torch._make_per_channel_quantized_tensor(weight, scales.double(), zero_points, 0)
        self._weight = torch.ops.quantized.linear_prepack(quantized, None)

    def multiply(self, rows: Any) -> Any:
        operator = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
        return operator(rows, 1 / MAX_ACTIVATION, ZERO_POINT, self._weight)


class OnednnKernel:
    def __init__(self, weight: Any, scales: Any) -> None:
        self._weight, self._scales = torch.ops.onednn.qlinear_prepack(weight, None), scales
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)

    def multiply(self, rows: Any) -> Any:
        shifted = rows.mul_(MAX_ACTIVATION).add_(ZERO_POINT + 0.5)  # the conversion truncates
        quantized = shifted.to(torch.int8).view(torch.uint8)  # several times faster than converting to uint8
        return torch.ops.onednn.qlinear_pointwise.default(
            *(quantized, 1 / MAX_ACTIVATION, ZERO_POINT),
            *(self._weight, self._scales, self._zero_points),
            *(None, 1.0, 0, torch.float32, "none", [], ""),  # no bias, float output and no fused operation
        )


KERNELS: tuple[type[Int8Kernel], ...] = (FbgemmKernel, OnednnKernel)


def select_kernel() -> type[Int8Kernel] | None:
    """Return the first kernel that works on this processor with this PyTorch, or None."""
    return next(filter(_passes_self_test, KERNELS), None) if torch.cpu.get_capabilities().get("avx2") else None


def _passes_self_test(kernel: type[Int8Kernel]) -> bool:
    generator = torch.Generator().manual_seed(0)
    weight = torch.randint(-MAX_WEIGHT, MAX_WEIGHT + 1, (8, 64), generator=generator, dtype=torch.int8)
    scales = torch.rand(8, generator=generator, dtype=torch.float32)
    rows = torch.rand(4, 64, generator=generator, dtype=torch.float32) * 2 - 1
    expected = rows @ weight.T.float() * scales
    try:
        actual = kernel(weight, scales).multiply(rows)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return bool((actual - expected).norm() < 0.05 * expected.norm())
