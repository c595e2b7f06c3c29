"""The steps by which each call finds its objects again, and checks them. `guards.rs` runs them."""

from typing import Any, NamedTuple

# The places of what a call starts from.
FUNCTION, ARGS, KWARGS = range(3)


class Route(NamedTuple):
    """How an object is reached from the one at the place `parent`."""

    parent: int
    way: str
    key: Any
    # As the author would write it.
    title: str = ""
    # Within an argument: the parameter, and then each field.
    fields: tuple[str, ...] = ()

    def then(self, parent: int, way: str, key: Any, field: Any = None) -> "Route":
        """To a part of this object. An attribute that is reached as an item is named by `field`."""
        name = key if field is None else field
        suffix = f".{name}" if way == "attribute" or field is not None else f"[{key!r}]"
        return Route(
            parent, way, key, self.title + suffix, self.fields and (*self.fields, str(name))
        )


def fixed(value: Any, title: str = "") -> Route:
    return Route(FUNCTION, "constant", value, title)


class Guards:
    def __init__(self) -> None:
        self.steps: list[tuple[int, str, Any, str, Any]] = []
        # The places of mutable objects, no two of which may be one.
        self.distinct: list[int] = []
        self.titles: dict[int, str] = {}

    def add(self, route: Route, test: str = "any", expected: Any = None) -> int:
        """Gives the place of the object that the step finds."""
        self.steps.append((route.parent, route.way, route.key, test, expected))
        self.titles[self.last] = route.title
        return self.last

    def check(self, place: int, way: str, key: Any, test: str = "any", expected: Any = None) -> int:
        return self.add(Route(place, way, key), test, expected)

    @property
    def last(self) -> int:
        return KWARGS + len(self.steps)
