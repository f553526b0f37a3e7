"""Choose the kernel for a matrix product.

PyTorch sends float32 products to MKL, which uses AVX-512 on Intel processors only. On AMD's,
oneDNN (also part of PyTorch) is twice as fast, once a product repays its 10 µs of set-up.
Everywhere else, `linear` is `F.linear`.
"""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_LARGE = 1_500_000  # Multiplications.
_CPU = torch.cpu.get_capabilities()
# Only AMD has SSE4a.
USE_ONEDNN = bool(
    _CPU.get("sse4a") and _CPU.get("avx512_f") and torch.backends.mkldnn.is_available()
)


def linear(x: Tensor, y: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ y.T + bias: (n, k) and (m, k) give (n, m)."""
    if USE_ONEDNN and _is_large(x, y) and _suits_onednn(x):
        is_recorded = torch.is_grad_enabled() and (x.requires_grad or y.requires_grad)
        product: Tensor = (_Recorded.apply if is_recorded else _onednn)(x, y, bias)
        return product
    return F.linear(x, y, bias)


def _is_large(x: Tensor, y: Tensor) -> bool:
    # While a model is exported, its batch size is a symbol and no int.
    return isinstance(count := x.numel() * y.shape[0], int) and count >= _LARGE


def _suits_onednn(x: Tensor) -> bool:
    return x.is_cpu and x.dtype is torch.float32 and not torch.is_autocast_enabled("cpu")


def _onednn(x: Tensor, y: Tensor, bias: Tensor | None) -> Any:
    return torch.ops.mkldnn._linear_pointwise.default(x, y, bias, "none", [], "")


class _Recorded(torch.autograd.Function):
    """Introduce the oneDNN kernel to autograd, which has no entry for it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, bias: Tensor | None) -> Any:
        ctx.save_for_backward(x, y)
        return _onednn(x, y, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, y), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            linear(grad, y.t()) if wanted[0] else None,
            linear(grad.t(), x.t()) if wanted[1] else None,
            grad.sum(0) if wanted[2] else None,
        )


def _mkl_thread_setter() -> Callable[[int], int] | None:
    """MKL's own function, which returns the old count. torch.set_num_threads also sets oneDNN's."""
    library = Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"
    if not (USE_ONEDNN and library.exists()):
        return None
    return getattr(ctypes.CDLL(str(library)), "MKL_Set_Num_Threads_Local", None)


_set_mkl_threads = _mkl_thread_setter()


class small_products_on_one_thread:
    """Where oneDNN takes the large products, waking a second core costs MKL more than it gains."""

    def __init__(self, like: Tensor) -> None:
        self.set_threads = _set_mkl_threads if _suits_onednn(like) else None

    def __enter__(self) -> None:
        if self.set_threads:
            self.before = self.set_threads(1)

    def __exit__(self, *_: object) -> None:
        if self.set_threads:
            self.set_threads(self.before)
