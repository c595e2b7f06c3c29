"""A module of the user's, beside the tests."""

from typing import Any

RATE = 2.0


def scaled(x: Any) -> Any:
    return x * RATE
