"""Writes random NumPy programs in which arrays share memory, for `random_python.py`.

A variable keeps its dtype and shape and is used only in the block that made it, so every path
through a program is valid.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

Shape = tuple[int, ...]
Lines = list[str]
MAX_DEPTH = 3


@dataclass(frozen=True)
class Value:
    """An expression that gives an array, or a number if its shape is empty."""

    text: str
    shape: Shape
    is_int: bool = False
    is_contiguous: bool = True
    # Whether `text` can be assigned to here without becoming another variable.
    is_place: bool = True


@dataclass(frozen=True)
class Function:
    text: str
    params: list[Value]
    result: Value | None


@dataclass
class Scope:
    arrays: list[Value] = field(default_factory=list)
    numbers: list[Value] = field(default_factory=list)
    # Whole numbers that only the run knows, each with a bound that it is below.
    counters: list[tuple[str, int]] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    # Gives a `return`, where one may come early.
    leave: Callable[["Scope"], str] | None = None
    in_loop: bool = False
    depth: int = 0

    def inner(self, in_loop: bool = False) -> "Scope":
        return Scope(
            [*self.arrays],
            [*self.numbers],
            [*self.counters],
            [*self.functions],
            self.leave,
            self.in_loop or in_loop,
            self.depth + 1,
        )


@dataclass(frozen=True)
class Program:
    source: str
    # The arguments of `main`: numbers and nested lists of them.
    inputs: dict[str, Any]


def indented(lines: Lines) -> Lines:
    return [f"    {line}" if line else line for line in lines]


def listed(values: list[Value]) -> str:
    return ", ".join(value.text for value in values)


class Writer:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.imports = {"import numpy as np"}
        self.definitions: list[Lines] = []
        self.helpers: list[Function] = []
        self.counts: dict[str, int] = {}
        # How many more statements may have blocks or new callees.
        self.budget = rng.randint(3, 10)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def name(self, *stems: str) -> str:
        stem = self.rng.choice(stems)
        self.counts[stem] = self.counts.get(stem, 0) + 1
        return stem if self.counts[stem] == 1 else f"{stem}{self.counts[stem]}"

    # Views.

    def index(self, scope: Scope, size: int) -> str:
        if scope.counters and self.chance(0.5):
            name, bound = self.rng.choice(scope.counters[-2:])
            return name if bound <= size else f"{name} % {size}"
        return str(self.rng.randrange(-1, size))

    def span(self, scope: Scope, size: int, length: int) -> str:
        """A slice that takes `length` of `size` elements."""
        if length == size:
            return "::-1" if self.chance(0.15) else ":"
        sliding = [name for name, bound in scope.counters if bound + length - 1 <= size]
        if sliding and self.chance(0.3):
            return f"{sliding[-1]} : {sliding[-1]} + {length}"
        steps = [step for step in (1, 1, 1, 1, 2, 2, 3) if (length - 1) * step < size]
        step = self.rng.choice(steps)
        first = self.rng.randrange(size - (length - 1) * step)
        last = first + (length - 1) * step
        if self.chance(0.1):
            return f"{last}:{first - 1 if first else ''}:{-step}"
        stop = "" if last + step >= size else self.rng.choice([last + 1, last + 1 - size])
        return f"{first or ''}:{stop}" + (f":{step}" if step > 1 else "")

    def cut(self, scope: Scope, array: Value, shape: Shape) -> Value:
        spans = [self.span(scope, size, length) for size, length in zip(array.shape, shape)]
        while spans and spans[-1] == ":":
            spans.pop()
        if not spans:
            return array
        is_contiguous = array.is_contiguous and len(spans) == 1 and spans[0].count(":") == 1
        return Value(f"{array.text}[{', '.join(spans)}]", shape, array.is_int, is_contiguous)

    def line_of(self, scope: Scope, matrix: Value, axis: int) -> Value:
        """A row if `axis` is 0, and else a column."""
        index = self.index(scope, matrix.shape[axis])
        text = f"{matrix.text}[{':, ' * axis}{index}]"
        is_contiguous = matrix.is_contiguous and axis == 0
        return Value(text, (matrix.shape[1 - axis],), matrix.is_int, is_contiguous)

    def fit(self, scope: Scope, array: Value, shape: Shape) -> Value | None:
        """A view of `array` with this shape, if it has one."""
        count, size = math.prod(shape), math.prod(array.shape)
        ways: list[Callable[[], Value]] = []

        def holds(sizes: Shape) -> bool:
            return len(sizes) == len(shape) and all(a >= b for a, b in zip(sizes, shape))

        def derived(suffix: str, base: Value, sizes: Shape, is_contiguous: bool) -> Value:
            return Value(base.text + suffix, sizes, base.is_int, is_contiguous, is_place=False)

        if holds(array.shape):
            ways += [lambda: self.cut(scope, array, shape)] * 3
        if len(array.shape) == 2:
            if holds(array.shape[::-1]):
                turned = derived(".T", array, array.shape[::-1], False)
                ways.append(lambda: self.cut(scope, turned, shape))
            if holds(array.shape[1:]):
                ways += [lambda: self.cut(scope, self.line_of(scope, array, 0), shape)] * 2
            if holds(array.shape[:1]):
                ways += [lambda: self.cut(scope, self.line_of(scope, array, 1), shape)] * 2
            if holds((size,)) and array.is_contiguous:
                flat = derived(self.rng.choice([".ravel()", ".reshape(-1)"]), array, (size,), True)
                ways.append(lambda: self.cut(scope, flat, shape))
        if len(shape) == 2 and array.is_contiguous and array.shape != shape:
            reshape = f".reshape({shape[0]}, {self.rng.choice([shape[1], -1])})"
            if count == size:
                ways.append(lambda: derived(reshape, array, shape, True))
            elif count < size and len(array.shape) == 1:
                ways.append(lambda: derived(f"[:{count}]{reshape}", array, shape, True))
        return self.rng.choice(ways)() if ways else None

    def find(self, scope: Scope, shape: Shape, is_int: bool) -> Value | None:
        for array in self.rng.sample(scope.arrays, len(scope.arrays)):
            if array.is_int == is_int and (view := self.fit(scope, array, shape)):
                return view
        return None

    def array(self, scope: Scope) -> Value:
        """The newer arrays are mostly views, so they are picked more often."""
        return self.rng.choice(scope.arrays + scope.arrays[-3:])

    def view(self, scope: Scope) -> Value:
        array = self.array(scope)
        sizes, count = array.shape, math.prod(array.shape)
        part = tuple(self.rng.randint(min(2, size), size) for size in sizes)
        shapes = [sizes, part, part, part[::-1], part[:1], sizes[-1:], (count,), (2, count // 2)]
        shape = self.rng.choice([shape for shape in shapes if all(shape)])
        return self.fit(scope, array, shape) or array

    def element(self, scope: Scope, array: Value) -> Value:
        indices = [self.index(scope, size) for size in array.shape]
        text = f"{array.text}[{self.rng.choice([', ', ', ', '][']).join(indices)}]"
        return Value(text, (), array.is_int)

    # Expressions.

    def constant(self, is_int: bool) -> str:
        if is_int:
            return str(self.rng.randint(1, 5))
        return str(self.rng.choice([0.1, 0.25, 0.3, 0.5, 0.75, 0.9, 1.5]))

    def number(self, scope: Scope, is_int: bool) -> str:
        arrays = [array for array in scope.arrays if array.is_int == is_int]
        names = [number.text for number in scope.numbers if number.is_int == is_int]
        names += [name for name, _ in scope.counters if is_int]
        if names and self.chance(0.2):
            return self.rng.choice(names)
        if not arrays or self.chance(0.25):
            return self.constant(is_int)
        array = self.rng.choice(arrays)
        if self.chance(0.7):
            return self.element(scope, array).text
        return f"{array.text}.{self.rng.choice(['sum' if is_int else 'mean', 'max', 'min'])}()"

    def operand(self, scope: Scope, shape: Shape, is_int: bool) -> str:
        """An array of just this shape, or a number for an empty one."""
        if not shape:
            return self.number(scope, is_int)
        if view := self.find(scope, shape, is_int):
            return view.text
        count = math.prod(shape)
        ramp = f"np.arange({count})" if is_int else f"np.linspace(0.0, 1.0, {count})"
        return ramp if len(shape) == 1 else f"{ramp}.reshape{shape}"

    def computed(self, scope: Scope, shape: Shape, is_int: bool) -> str:
        """A new value, not much larger than its operands."""
        a, c = self.operand(scope, shape, is_int), self.constant(is_int)
        other = self.rng.choice([shape, shape, shape[1:], ()])
        b = self.operand(scope, other, is_int or self.chance(0.1))
        if is_int:
            forms = [f"({a} + {b}) % 17", f"{a} * {c} % 13", f"{a} - {b}", f"{a} // 2 + {c}"]
        else:
            forms = [f"{c} * {a}", f"0.5 * ({a} + {b})", f"{a} - {c} * {b}", f"np.sin({a}) * {b}"]
            forms += [f"np.tanh({a} + {b})", f"{a} / (1.0 + {b} ** 2)"]
        return self.rng.choice([*forms, f"np.maximum({a}, {b})"])

    def source(self, scope: Scope, target: Value) -> str:
        """What can be written to `target`."""
        shape = self.rng.choice([target.shape] * 4 + [target.shape[1:], ()])
        make = self.operand if self.chance(0.4) else self.computed
        return make(scope, shape, target.is_int)

    def condition(self, scope: Scope) -> str:
        if scope.counters and self.chance(0.4):
            name, bound = self.rng.choice(scope.counters)
            limit = self.rng.randrange(bound)
            return self.rng.choice([f"{name} % 2 == 0", f"{name} > {limit}", f"{name} == {limit}"])
        element = self.element(scope, self.array(scope))
        # No sum of the constants that are written is at one of these bounds.
        limit_text = "3" if element.is_int else self.rng.choice(["0.137", "-0.419", "0.683"])
        test = f"{element.text} {self.rng.choice('<>')} {limit_text}"
        if self.chance(0.15):
            return f"{test} {self.rng.choice(['and', 'or'])} {self.condition(scope)}"
        return test

    # Statements without blocks.

    def declare(self, scope: Scope, value: Value, *stems: str) -> Lines:
        name = self.name(*stems)
        (scope.arrays if value.shape else scope.numbers).append(
            replace(value, text=name, is_place=True)
        )
        return [f"{name} = {value.text}"]

    def fresh(self, scope: Scope, like: Value) -> Value:
        dtype = ", dtype=np.int64" if like.is_int else ""
        shape = like.shape if len(like.shape) > 1 else like.shape[0]
        text = self.rng.choice(
            [f"{like.text}.copy()"] * 3
            + [f"np.zeros({shape}{dtype})", f"np.ones({shape}{dtype})"]
            + [f"np.zeros_like({like.text})", self.computed(scope, like.shape, like.is_int)]
        )
        is_contiguous = len(like.shape) == 1 or text.endswith(".copy()") or like.is_contiguous
        return Value(text, like.shape, like.is_int, is_contiguous)

    def new_array(self, scope: Scope) -> Lines:
        return self.declare(scope, self.fresh(scope, self.view(scope)), "work", "buf", "tmp")

    def new_view(self, scope: Scope) -> Lines:
        return self.declare(scope, self.view(scope), "part", "window", "inner", "edge")

    def new_alias(self, scope: Scope) -> Lines:
        return self.declare(scope, self.array(scope), "same", "current")

    def new_number(self, scope: Scope) -> Lines:
        """An element is a copy, which later writes leave alone."""
        return self.declare(scope, self.element(scope, self.array(scope)), "first", "pivot")

    def chosen_alias(self, scope: Scope) -> Lines:
        one = self.view(scope)
        other = self.find(scope, one.shape, one.is_int) or one
        text = f"{one.text} if {self.condition(scope)} else {other.text}"
        return self.declare(scope, Value(text, one.shape, one.is_int, False), "chosen")

    def target(self, scope: Scope) -> Value:
        if self.chance(0.35):
            return self.element(scope, self.array(scope))
        return self.view(scope)

    def store(self, scope: Scope) -> Lines:
        target = self.target(scope)
        is_whole = not target.text.endswith("]") or target in scope.arrays
        whole = self.rng.choice(["[:]", "[:]", "[...]"]) if is_whole else ""
        return [f"{target.text}{whole} = {self.source(scope, target)}"]

    def update(self, scope: Scope) -> Lines:
        target = self.target(scope)
        place = target.text if target.is_place else f"{target.text}[:]"
        if self.chance(0.25):
            operator = self.rng.choice(["*=", "%=", "//="] if target.is_int else ["*=", "/="])
            return [f"{place} {operator} {self.constant(target.is_int)}"]
        return [f"{place} {self.rng.choice(['+=', '-='])} {self.source(scope, target)}"]

    def picked_update(self, scope: Scope) -> Lines:
        array = self.array(scope)
        picks = [self.rng.randrange(array.shape[0]) for _ in range(3)]
        mask = f"{array.text} > {'3' if array.is_int else '0.137'}"
        index, operator = self.rng.choice([picks, mask]), self.rng.choice(["=", "+="])
        return [f"{array.text}[{index}] {operator} {self.constant(array.is_int)}"]

    def into(self, scope: Scope) -> Lines:
        out = self.view(scope)
        a, b = self.operand(scope, out.shape, out.is_int), self.source(scope, out)
        calls = [f"add({a}, {b}", f"subtract({a}, {b}", f"minimum({a}, {b}", f"negative({a}"]
        calls += [] if out.is_int else [f"multiply({a}, {self.constant(False)}", f"sin({a}"]
        call = f"np.{self.rng.choice(calls)}, out={out.text})"
        if self.chance(0.2):
            return self.declare(scope, replace(out, text=call), "result")
        return [call]

    def exchange(self, scope: Scope) -> Lines:
        """Of two rows only one is moved, unless they are copied."""
        array = self.array(scope)
        a, b = (f"{array.text}[{self.index(scope, array.shape[0])}]" for _ in range(2))
        copy = ".copy()" if len(array.shape) == 2 and self.chance(0.6) else ""
        return [f"{a}, {b} = {b}{copy}, {a}{copy}"]

    def accumulate(self, scope: Scope) -> Lines:
        totals = [number for number in scope.numbers if number.is_place]
        if not totals:
            return self.declare(scope, Value("0.0", ()), "total", "acc")
        total = self.rng.choice(totals)
        return [f"{total.text} += {self.number(scope, total.is_int)}"]

    def rebind(self, scope: Scope) -> Lines:
        """A name leaves the array that it shared, so that later writes no longer reach that."""
        old = self.view(scope)
        lines = self.declare(scope, old, "level", "estimate")
        name, step = scope.arrays[-1].text, self.operand(scope, old.shape, old.is_int)
        scope.arrays[-1] = replace(scope.arrays[-1], is_contiguous=len(old.shape) == 1)
        before = [f"{name} += {self.constant(old.is_int)}"] if self.chance(0.5) else []
        return [*lines, *before, f"{name} = {name} - {step}"]

    def jump(self, scope: Scope) -> Lines:
        jumps = ["break", "continue"] if scope.in_loop else []
        jumps += [scope.leave(scope)] if scope.leave else []
        if not jumps:
            return self.update(scope)
        last = self.store(scope) if self.chance(0.3) else []
        return [f"if {self.condition(scope)}:", *indented([*last, self.rng.choice(jumps)])]

    # Statements with blocks.

    def block(self, scope: Scope, most: int = 3) -> Lines:
        lines = [line for _ in range(self.rng.randrange(most)) for line in self.statement(scope)]
        return lines + self.rng.choice([self.store, self.update, self.update])(scope)

    def branch(self, scope: Scope) -> Lines:
        headers = [f"if {self.condition(scope)}:"]
        headers += [f"elif {self.condition(scope)}:"] if self.chance(0.2) else []
        headers += ["else:"] if self.chance(0.5) else []
        return [line for it in headers for line in [it, *indented(self.block(scope.inner()))]]

    def loop_header(self, scope: Scope, body: Scope) -> Lines:
        """The lines up to a loop's body, in which they leave a new counter."""
        name, bound = self.name("i", "j", "t"), self.rng.randint(2, 5)
        count = str(bound)
        if scope.counters and self.chance(0.5):
            count, bound = self.rng.choice(scope.counters)
        elif self.chance(0.4):
            array = self.array(scope)
            count = self.rng.choice([f"len({array.text})", f"{array.text}.shape[0]"])
            bound = array.shape[0]
        if self.chance(0.25):
            test = f" and ({self.condition(scope)})" if self.chance(0.4) else ""
            body.counters.append((name, bound + 1))
            return [f"{name} = 0", f"while {name} < {count}{test}:", f"    {name} += 1"]
        body.counters.append((name, bound))
        ranges = [count] * 4 + [f"1, {count}", f"0, {count}, 2", f"{count} - 1, -1, -1"]
        return [f"for {name} in range({self.rng.choice(ranges)}):"]

    def loop(self, scope: Scope) -> Lines:
        body = scope.inner(in_loop=True)
        return self.loop_header(scope, body) + indented(self.block(body, 4))

    def row_loop(self, scope: Scope) -> Lines:
        matrices = [array for array in scope.arrays if len(array.shape) == 2]
        if not matrices:
            return self.loop(scope)
        matrix, row, body = self.rng.choice(matrices), self.name("row"), scope.inner(in_loop=True)
        if self.chance(0.25):
            matrix = Value(f"{matrix.text}.T", matrix.shape[::-1], matrix.is_int, False)
        body.arrays.append(Value(row, matrix.shape[1:], matrix.is_int, matrix.is_contiguous))
        header = f"for {row} in {matrix.text}:"
        if self.chance(0.4):
            body.counters.append((self.name("r"), matrix.shape[0]))
            header = f"for {body.counters[-1][0]}, {row} in enumerate({matrix.text}):"
        return [header, *indented(self.block(body))]

    def swap_loop(self, scope: Scope) -> Lines:
        like = self.array(scope)
        first = like if self.chance(0.15) else self.fresh(scope, like)
        lines = self.declare(scope, first, "old", "cur")
        for _ in range(2 if self.chance(0.15) else 1):
            lines += self.declare(scope, self.fresh(scope, like), "new", "nxt")
        buffers = scope.arrays[-len(lines) :]
        body = scope.inner(in_loop=True)
        lines += self.loop_header(scope, body)
        old, new = buffers[0].text, buffers[1].text
        steps = [f"{new}[:] = {old} + {self.source(body, like)}"]
        if like.shape[0] > 2 and not like.is_int and self.chance(0.6):
            steps = [f"{new}[1:-1] = 0.5 * ({old}[2:] + {old}[:-2])"]
        steps += self.block(body) if self.chance(0.6) else []
        swap = [f"{listed(buffers)} = {listed(buffers[1:] + buffers[:1])}"]
        if self.chance(0.2):
            spare = self.name("spare")
            swap = [f"{spare} = {old}", f"{old} = {new}", f"{new} = {spare}"]
        elif self.chance(0.1):
            swap = [f"if {self.condition(body)}:", *indented(swap)]
        return lines + indented(steps + swap)

    # Functions, objects and containers.

    def function(self, name: str, body: Scope, likes: list[Value], head: Lines) -> Lines:
        """Defines a function whose first parameters are `head`, and adds it to `body`."""
        params = [replace(it, text=self.name("x", "y", "w"), is_place=True) for it in likes]
        body.arrays += params
        kind = self.rng.choice(["nothing", "nothing", "number", "view", "array"])
        body.in_loop, body.leave, result = False, None, None
        if kind == "nothing":
            body.leave = lambda _: "return"
        elif kind == "number":
            body.leave = lambda scope: f"return {self.number(scope, False)}"
        lines = self.block(body, 4)
        if kind == "number":
            result = Value(self.number(body, False), ())
        elif kind != "nothing":
            result = self.view(body) if kind == "view" else self.fresh(body, self.view(body))
        lines += [f"return {result.text}"] if result else []
        body.functions.append(Function(name, params, result))
        return [f"def {name}({', '.join(head + [it.text for it in params])}):", *indented(lines)]

    def invoke(self, scope: Scope, function: Function, arguments: list[Value]) -> Lines:
        texts = [argument.text for argument in arguments]
        if texts and self.chance(0.15):
            texts[-1] = f"{function.params[-1].text}={texts[-1]}"
        call = f"{function.text}({', '.join(texts)})"
        if function.result is None or self.chance(0.15):
            return [call]
        result = replace(function.result, text=call)
        return self.declare(scope, result, *(["got", "piece"] if result.shape else ["score"]))

    def call(self, scope: Scope) -> Lines:
        known = self.helpers + scope.functions * 3
        for function in self.rng.sample(known, len(known)):
            found = [self.find(scope, param.shape, param.is_int) for param in function.params]
            arguments = [argument for argument in found if argument]
            # The callee may reshape what it was first given.
            pairs = zip(arguments, function.params)
            if all(found) and all(a.is_contiguous or not p.is_contiguous for a, p in pairs):
                return self.invoke(scope, function, arguments)
        return self.into(scope)

    def new_helper(self, scope: Scope) -> Lines:
        arguments = [self.view(scope) for _ in range(self.rng.randint(1, 3))]
        body, name = Scope(depth=1), self.name("relax", "update", "scale", "mix")
        self.definitions.append(self.function(name, body, arguments, []))
        self.helpers.append(body.functions[-1])
        return self.invoke(scope, self.helpers[-1], arguments)

    def new_closure(self, scope: Scope) -> Lines:
        body, name = scope.inner(), self.name("apply", "bump")
        body.arrays = [replace(it, is_place=not it.text.isidentifier()) for it in scope.arrays]
        shared = [it for it in scope.numbers if it.is_place and self.chance(0.5)]
        body.numbers = [replace(it, is_place=it in shared) for it in scope.numbers]
        arguments = [self.view(scope) for _ in range(self.rng.randrange(2))]
        lines = self.function(name, body, arguments, [])
        if shared:
            lines.insert(1, f"    nonlocal {listed(shared)}")
        closure = body.functions[-1]
        between = self.update(scope) if self.chance(0.5) else []
        scope.functions.append(closure)
        return lines + between + self.invoke(scope, closure, arguments)

    def held(self, scope: Scope) -> list[Value]:
        """Two arrays to put in an object or a container, which may be of one type."""
        first = self.view(scope)
        if self.chance(0.5):
            return [self.fresh(scope, first), self.fresh(scope, first)]
        return [first, self.view(scope)]

    def hold(self, scope: Scope, held: list[Value], places: list[str]) -> Lines:
        """Makes the places usable, and may swap them."""
        scope.arrays += [replace(it, text=at, is_place=True) for it, at in zip(held, places)]
        a, b = scope.arrays[-2:]
        if replace(a, text=b.text) != b or self.chance(0.6):
            return []
        swap = [f"{a.text}, {b.text} = {b.text}, {a.text}"]
        if self.chance(0.4):
            return swap
        body = scope.inner(in_loop=True)
        step = f"{b.text}[:] = {a.text} + {self.source(scope, a)}"
        return self.loop_header(scope, body) + indented([step, *swap])

    def new_object(self, scope: Scope) -> Lines:
        held, name = self.held(scope), self.name("state", "grid")
        if self.chance(0.2):
            self.imports.add("from types import SimpleNamespace")
            lines = [f"{name} = SimpleNamespace(pos={held[0].text}, vel={held[1].text})"]
            return lines + self.hold(scope, held, [f"{name}.pos", f"{name}.vel"])
        kind = self.name("State", "Grid")
        init = ["def __init__(self, pos, vel):", "    self.pos = pos", "    self.vel = vel"]
        definition = [f"class {kind}:", *indented(init)]
        if self.chance(0.4):
            self.imports.add("from dataclasses import dataclass")
            definition = ["@dataclass", definition[0], "    pos: np.ndarray", "    vel: np.ndarray"]
        fields = [
            replace(it, text=f"self.{at}", is_place=True) for it, at in zip(held, ["pos", "vel"])
        ]
        body, arguments = Scope(fields, depth=1), [self.view(scope)][: self.rng.randrange(2)]
        definition += ["", *indented(self.function("step", body, arguments, ["self"]))]
        self.definitions.append(definition)
        lines = [f"{name} = {kind}({listed(held)})"]
        if self.chance(0.2):
            name, original = self.name("other"), name
            lines.append(f"{name} = {original}")
            scope.arrays.append(replace(held[0], text=f"{original}.pos", is_place=True))
        method = replace(body.functions[-1], text=f"{name}.step")
        lines += self.invoke(scope, method, arguments)
        scope.functions.append(method)
        return lines + self.hold(scope, held, [f"{name}.pos", f"{name}.vel"])

    def new_container(self, scope: Scope) -> Lines:
        held = self.held(scope)
        a, b = (it.text for it in held)
        if self.chance(0.5):
            name = self.name("params", "fields")
            places, items = [f'{name}["w"]', f'{name}["b"]'], f"{name}.values()"
            ways = [
                [f'{name} = {{"w": {a}, "b": {b}}}'],
                [f'{name} = {{"w": {a}}}', f"{places[1]} = {b}"],
            ]
        else:
            name = self.name("layers", "parts")
            places, items = [f"{name}[0]", f"{name}[1]"], name
            ways = [[f"{name} = [{a}, {b}]"], [f"{name} = [{a}]", f"{name}.append({b})"]]
        lines = self.rng.choice(ways) + self.hold(scope, held, places)
        if self.chance(0.4):
            item = self.name("item")
            step = self.constant(any(it.is_int for it in held))
            lines += [f"for {item} in {items}:", f"    {item} {self.rng.choice('+*')}= {step}"]
        return lines

    def history(self, scope: Scope) -> Lines:
        """Copies that a loop appends keep the values of their trips."""
        watched, name, body = self.view(scope), self.name("history"), scope.inner(in_loop=True)
        lines = [f"{name} = [{watched.text}.copy()]", *self.loop_header(scope, body)]
        lines += indented([*self.block(body), f"{name}.append({watched.text}.copy())"])
        total = Value(f"np.stack({name}).sum(axis=0)", watched.shape, watched.is_int)
        return lines + self.declare(scope, total, "summed")

    def statement(self, scope: Scope) -> Lines:
        weights: dict[Callable[[Scope], Lines], float] = {
            self.new_array: 4,
            self.new_view: 12,
            self.new_alias: 3,
            self.new_number: 2,
            # No compiler can tell which array a write to this reaches, so netc may refuse it.
            self.chosen_alias: 0.05,
            self.store: 9,
            self.update: 10,
            self.picked_update: 1.5,
            self.into: 4,
            self.exchange: 2,
            self.accumulate: 4,
            self.rebind: 2,
            self.jump: 8 if scope.in_loop else 3,
            self.call: 5,
        }
        larger: dict[Callable[[Scope], Lines], float] = {
            self.branch: 6,
            self.loop: 7,
            self.row_loop: 3,
            self.swap_loop: 4,
            self.new_helper: 7,
            self.history: 1,
        }
        if not scope.in_loop:
            larger |= {self.new_closure: 3, self.new_object: 4, self.new_container: 4}
        if self.budget > 0 and scope.depth < MAX_DEPTH:
            weights |= larger
        [make] = self.rng.choices(list(weights), list(weights.values()))
        self.budget -= make in larger
        return make(scope)

    def data(self, shape: Shape, is_int: bool) -> Any:
        if shape:
            return [self.data(shape[1:], is_int) for _ in range(shape[0])]
        return self.rng.randint(-3, 9) if is_int else round(self.rng.uniform(-2, 2), 6)

    def program(self) -> Program:
        size = self.rng.randint
        arrays = [Value("u", (size(5, 12),)), Value("a", (size(3, 5), size(3, 6)))]
        extra = [Value("v", (size(4, 8),)), Value("counts", (size(4, 8),), True)]
        extra.append(Value("table", (size(2, 4), size(3, 4)), True))
        arrays += [array for array in extra if self.chance(0.35)]
        inputs = {it.text: self.data(it.shape, it.is_int) for it in arrays} | {"n": size(0, 5)}
        scope = Scope(arrays, counters=[("n", 6)])
        lines = self.declare(scope, Value("0.0", ()), "total") + self.new_array(scope)
        early = f"return total, {scope.arrays[-1].text}"
        if self.chance(0.2):
            scope.leave = lambda _: early
        for _ in range(size(4, 11)):
            lines += self.statement(scope)
        made = [it for it in scope.arrays + scope.numbers if it.text not in inputs]
        results = [it for it in made if self.chance(0.6)] or made
        if scope.leave:
            lines += [f"total += np.sum({it.text})" for it in results] + [early]
        else:
            lines.append(f"return {listed(results)}")
        main = [f"def main({', '.join(inputs)}):", *indented(lines)]
        parts = [sorted(self.imports), *self.definitions, main]
        return Program("\n\n\n".join("\n".join(part) for part in parts) + "\n", inputs)
