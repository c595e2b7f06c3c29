"""What a live class is made of, as far as a net must define it again."""

import dataclasses
import enum
import typing
from abc import ABC, ABCMeta
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from . import _library
from ._script import literal

# What Python keeps in a class for its own use.
BOOKKEEPING = frozenset(
    "__abstractmethods__ __annotate_func__ __annotations__ __annotations_cache__ "
    "__dataclass_fields__ __dataclass_params__ __doc__ __firstlineno__ __match_args__ __module__ "
    "__orig_bases__ __parameters__ __qualname__ __slotnames__ __slots__ __static_attributes__ "
    "__type_params__ _abc_impl _field_defaults _fields _is_protocol".split()
)
UNSUPPORTED = ("__getattribute__", "__del__", "__array_function__", "__array_wrap__")
# Bases that give an instance nothing.
EMPTY_BASES: tuple[Any, ...] = (object, ABC, typing.Generic)
ENUM_BASES = (enum.Enum, enum.IntEnum, str)


def is_named_tuple(cls: type) -> bool:
    """Whether `namedtuple` has made this very class."""
    return tuple in cls.__bases__ and "_fields" in vars(cls)


def is_dataclass(cls: type) -> bool:
    """Whether `dataclass` has been applied to this very class."""
    return "__dataclass_fields__" in vars(cls)


def bases_of(cls: type) -> list[type]:
    return [] if is_named_tuple(cls) else [it for it in cls.__bases__ if it not in EMPTY_BASES]


def complaint(cls: type) -> str | None:
    """Why a net cannot have this class, whatever its bases are made of."""
    if type(cls) not in (type, ABCMeta, enum.EnumType):
        return "has a metaclass"
    for name in UNSUPPORTED:
        if name in vars(cls):
            return f"has `{name}`"
    for base in bases_of(cls):
        is_known = (
            issubclass(base, BaseException) or issubclass(cls, enum.Enum) and base in ENUM_BASES
        )
        if _library.is_library(base.__module__) and not is_known:
            return f"derives from `{base.__name__}`"
    if issubclass(cls, enum.Enum) and any(literal(it.value) is None for it in cls):
        return "has values that are not numbers, strings or tuples of them"
    return None


def _is_generated(member: Any) -> bool:
    function = getattr(member, "__func__", member)
    return isinstance(function, FunctionType) and (
        function.__code__.co_filename == "<string>"
        or _library.is_library(function.__globals__.get("__name__"))
    )


def own_fields(cls: Any) -> list[dataclasses.Field[Any]]:
    inherited = [
        it for base in cls.__mro__[1:] for it in vars(base).get("__dataclass_fields__", {}).values()
    ]
    return (
        [it for it in dataclasses.fields(cls) if it not in inherited] if is_dataclass(cls) else []
    )


def has_hidden_arguments(cls: Any) -> bool:
    """Whether its generated `__init__` takes an `InitVar`."""
    init = vars(cls).get("__init__")
    if not is_dataclass(cls) or init is None or not _is_generated(init):
        return False
    count = init.__code__.co_argcount + init.__code__.co_kwonlyargcount
    return bool(count - 1 != sum(it.init for it in dataclasses.fields(cls)))


def members_of(cls: Any) -> list[str]:
    """The names of what its author has put in it."""
    is_enum = issubclass(cls, enum.Enum)
    skipped = {*BOOKKEEPING}
    skipped.update(cls._fields if is_named_tuple(cls) else cls.__members__ if is_enum else ())
    is_made = is_enum or is_named_tuple(cls) or is_dataclass(cls)

    def is_authored(name: str, member: Any) -> bool:
        if name in skipped or isinstance(member, GetSetDescriptorType | MemberDescriptorType):
            return False
        if is_enum and name.startswith("_") and name.endswith("_"):
            return isinstance(member, FunctionType | classmethod) and not _is_generated(member)
        return not (name == "__hash__" and member is None or is_made and _is_generated(member))

    return [name for name, member in vars(cls).items() if is_authored(name, member)]
