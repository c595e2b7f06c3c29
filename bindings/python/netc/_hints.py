"""Annotations such as `netc.float32["N", 3]`, which state the inputs of a saved net."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any


class Module(SimpleNamespace):
    """What a Module of `.def` is to Python code."""


@dataclass(frozen=True, repr=False)
class Hint:
    dtype: str
    sizes: tuple[Any, ...] = ()

    def __getitem__(self, sizes: Any) -> "Hint":
        return Hint(self.dtype, sizes if isinstance(sizes, tuple) else (sizes,))

    def __repr__(self) -> str:
        sizes = ", ".join("..." if size is ... else repr(size) for size in self.sizes)
        return f"netc.{self.dtype}[{sizes}]" if sizes else f"netc.{self.dtype}"


bool: Any = Hint("bool")
int8: Any = Hint("int8")
int16: Any = Hint("int16")
int32: Any = Hint("int32")
int64: Any = Hint("int64")
uint8: Any = Hint("uint8")
uint16: Any = Hint("uint16")
uint32: Any = Hint("uint32")
uint64: Any = Hint("uint64")
float16: Any = Hint("float16")
float32: Any = Hint("float32")
float64: Any = Hint("float64")
complex64: Any = Hint("complex64")
complex128: Any = Hint("complex128")
