"""Machine code for a kernel: from the cache, or else compiled and put there."""

import gzip
import hashlib
import os
import threading
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from mnist_lit.core.errors import UserError
from mnist_lit.core.output import write_whole
from mnist_lit.core.text import note

_ENTRY = "kernel"
_lock = threading.Lock()  # Several models may train at once.
_loaded: dict[str, tuple[int, Any]] = {}  # Each address, and the object that keeps it valid.


def address_of(source: str) -> int:
    """Of the function `kernel` that the Python `source` defines."""
    with _lock:
        if source not in _loaded:
            from llvmlite import binding as llvm

            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(_object_code(source)))
            engine.finalize_object()
            _loaded[source] = engine.get_function_address(_ENTRY), engine
        return _loaded[source][0]


def has_wide_registers() -> bool:
    """AVX-512 holds a tile of 6 by 64 sums, and AVX2 and NEON one of 6 by 16."""
    return "+avx512f" in _processor()[1]


@cache
def _processor() -> tuple[str, str]:
    """Its name and its features, which Numba's own variables override."""
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = os.environ.get("NUMBA_CPU_NAME")
    features = "" if name else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


def _target_machine() -> Any:
    from llvmlite import binding as llvm

    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=3, jit=True)


@cache
def _toolchain() -> str:
    """All that a kernel's code depends on, besides its own source."""
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return repr([sources, _processor(), version("numba"), version("llvmlite")])


def _object_code(source: str) -> bytes:
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("mnist-lit")) / "kernels"
    path = folder / f"{hashlib.sha256((_toolchain() + source).encode()).hexdigest()[:32]}.o.gz"
    with suppress(OSError, EOFError, zlib.error):  # gzip's checksum shows a damaged file.
        if code := gzip.decompress(path.read_bytes()):
            return code
    code = _compile(source)
    with suppress(UserError):  # Where nothing can be written, each run compiles.
        write_whole(path, gzip.compress(code))
    return code


@cache
def _announce() -> None:
    note("Compiling the training step. Later runs of this kind will find it in the cache.")


def _compile(source: str) -> bytes:
    _announce()
    from llvmlite import binding as llvm

    from mnist_lit.fast.compiled.compiler import to_llvm

    text, name = to_llvm(source)
    module = llvm.parse_assembly(text)
    module.get_function(name).name = _ENTRY
    # A kernel that could raise would need Numba's runtime, which a cached run does not load.
    needed = [
        f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")
    ]
    assert not needed, needed
    return bytes(_target_machine().emit_object(module))
