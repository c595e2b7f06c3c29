"""What the tests share."""

import copy
import dataclasses
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import netc
import numpy as np


def assert_same(got: Any, want: Any) -> None:
    """The same types all the way down, and numbers that are near."""
    assert type(got) is type(want), (got, want)
    if isinstance(want, np.ndarray | np.generic | float | complex):
        np.testing.assert_allclose(got, np.asarray(want), rtol=1e-6, strict=True)
    elif isinstance(want, tuple | list):
        assert len(got) == len(want)
        for ours, theirs in zip(got, want):
            assert_same(ours, theirs)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    elif dataclasses.is_dataclass(want):
        for field in dataclasses.fields(want):
            assert_same(getattr(got, field.name), getattr(want, field.name))
    elif got is not want and hasattr(want, "__dict__"):
        assert_same(dict(sorted(vars(got).items())), dict(sorted(vars(want).items())))
    else:
        assert got == want


def agrees(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """A cold and a warm call give what CPython's do, and leave the arguments alike."""
    ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
    compiled = netc.jit(function)
    for _ in range(2):
        assert_same(compiled(*ours[0], **ours[1]), function(*theirs[0], **theirs[1]))
        assert_same(ours, theirs)


def run_script(folder: Path, text: str) -> str:
    """Gives what it prints."""
    (folder / "script.py").write_text(textwrap.dedent(text))
    ran = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout
