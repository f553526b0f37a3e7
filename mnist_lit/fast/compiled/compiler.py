"""Compile a kernel with Numba. Nothing else imports Numba, and a cached kernel does not need it."""

from typing import Any

import numba

from mnist_lit.fast.compiled import functions, kernels, lanes


def to_llvm(source: str) -> tuple[str, str]:
    """From Python that defines `kernel`, its optimized LLVM code and its name in there."""
    namespace: dict[str, Any] = {**vars(lanes), **vars(functions), "kernels": kernels}
    exec(source, namespace)
    options: dict[str, Any] = {"error_model": "numpy", "forceinline": True, "_nrt": False}
    compiled = numba.cfunc("void(int64, int64)", **options)(namespace["kernel"])
    return compiled.inspect_llvm(), compiled.native_name
