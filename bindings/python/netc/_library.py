"""Which code is the author's, and which a library's, of which netc has its own version or none."""

import sys
import sysconfig
from pathlib import PurePath
from typing import Any

PACKAGES = frozenset({"netc", "numba", "numpy", "scipy"})
# These have members that do not say where they are from.
SEARCHED = ("numpy", "numpy.random", "random", "scipy.special", "scipy.stats")
STANDARD = sysconfig.get_path("stdlib")


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _file_of(module: str | None) -> str:
    return getattr(sys.modules.get(module or ""), "__file__", None) or ""


def is_installed(module: str | None) -> bool:
    folders = PurePath(_file_of(module)).parts
    return module != "__main__" and ("site-packages" in folders or "dist-packages" in folders)


def is_library(module: str | None) -> bool:
    """Whether it is a part of Python, NumPy or SciPy."""
    package = package_of(module)
    file = _file_of(package)
    is_standard = package in sys.stdlib_module_names and (not file or file.startswith(STANDARD))
    return is_standard or package in PACKAGES


def find(value: Any) -> tuple[str, str] | None:
    """The public module and the name by which a library offers this object."""
    home = getattr(value, "__module__", None)
    if not isinstance(home, str):
        home = type(value).__module__
    if not is_library(home):
        return None
    parts = home.lstrip("_").split(".")
    name = getattr(value, "__name__", None)
    modules = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
    for module in (*modules, *SEARCHED):
        members = getattr(sys.modules.get(module), "__dict__", {})
        if isinstance(name, str) and members.get(name) is value and "._" not in module:
            return module, name
    for module in SEARCHED:
        for name, member in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if member is value and not name.startswith("_"):
                return module, name
    return None
