"""Compiles NumPy code as it is written, with its derivatives."""

import os as _os
import threading as _threading

from . import _native
from ._errors import Error
from ._function import Function, jit
from ._hints import (
    Module,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._hints import bool as bool
from ._model import Model, load
from ._transforms import (
    checkpoint,
    grad,
    hessian,
    implicit,
    jacfwd,
    jacobian,
    jacrev,
    jvp,
    value_and_grad,
    vjp,
    vmap,
)

__version__ = _native.VERSION
# `bool` is left out, so that `import *` does not hide Python's.
__all__ = [
    "Error",
    "Function",
    "Model",
    "Module",
    "checkpoint",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "grad",
    "hessian",
    "implicit",
    "int8",
    "int16",
    "int32",
    "int64",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "load",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "value_and_grad",
    "vjp",
    "vmap",
]

_native.set_main_thread(_threading.main_thread().ident or 0)
if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(after_in_child=lambda: _native.set_main_thread(_threading.get_ident()))
