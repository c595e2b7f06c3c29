"""A function's source, as a module of its own in which every line and column stays in place."""

import __future__

import ast
import dis
import inspect
import linecache
import sys
import warnings
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from types import CodeType, FunctionType

from ._errors import Error

# The names and texts of the files that have come with pickled functions.
SHIPPED: dict[tuple[str, str], None] = {}
# What `np.random` has that does not use its shared generator.
OWN_GENERATORS = {"default_rng", "Generator", "RandomState", "SeedSequence", "PCG64", "MT19937"}

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class NoSource(Exception):
    """Has the cause and a remedy."""


class Source:
    """A definition in a text, and what its code refers to."""

    def __init__(self, text: str, code: CodeType, node: Definition, owner: str) -> None:
        self.text, self.code, self.node, self.owner = text, code, node, owner
        self.name = "_function" if isinstance(node, ast.Lambda) else node.name
        self.file = code.co_filename.removesuffix(".py") + ".py"
        steps = [it for inner in _codes(code) for it in dis.get_instructions(inner)]

        def named_by(*operations: str) -> list[str]:
            return list(dict.fromkeys(it.argval for it in steps if it.opname in operations))

        assigned = named_by("STORE_GLOBAL", "DELETE_GLOBAL")
        self.globals = list(dict.fromkeys(named_by("LOAD_GLOBAL", "LOAD_NAME") + assigned))
        self.rebound = {*assigned, *(it for it in code.co_freevars if _rebinds(code, it))}
        texts = {it.argval for it in steps if isinstance(it.argval, str)}
        self.mentions = texts.union(*(inner.co_names for inner in _codes(code)))
        self.sets_attributes = bool(
            named_by("STORE_ATTR", "DELETE_ATTR") or {"setattr", "delattr"} & self.mentions
        )
        # The modules whose shared generator it may reach with no global that is one.
        self.drawing = {*named_by("IMPORT_NAME")}
        if _may_draw(node) or "random" in named_by("IMPORT_FROM"):
            self.drawing.add("numpy.random")

    def defaults(self) -> list[ast.expr]:
        return [it for it in (*self.node.args.defaults, *self.node.args.kw_defaults) if it]

    def module(self, bound: list[str], boxed: Set[str]) -> str:
        """The text of a module to which the names `bound` are given after it has been imported.

        One that is `boxed` gets an object whose `value` it is, which other modules can share.
        """
        node, data = self.node, self.text.encode()
        starts = [0, 0, *accumulate(map(len, data.splitlines(keepends=True)))]

        def span(it: ast.expr | ast.stmt) -> tuple[int, int]:
            assert it.end_lineno and it.end_col_offset is not None
            return starts[it.lineno] + it.col_offset, starts[it.end_lineno] + it.end_col_offset

        (first, last), pieces = span(node), []
        for (start, end), new in sorted((span(it), new) for it, new in self._edits(boxed)):
            if start >= first:
                # What spanned lines still does, and is in brackets or a statement of its own.
                breaks = " \\\n" * data.count(b"\n", start, end)
                pieces += [data[first:start].decode(), breaks, new]
                first = end
        body = "".join(pieces) + data[first:last].decode()
        if isinstance(node, ast.Lambda):
            opening, body = f"{self.name} = (", " " * node.col_offset + body + "\n)"
        else:
            opening = "if 1:" if node.col_offset else ""
            body = data[starts[node.lineno] : span(node)[0]].decode() + body
        above = "\n" * (node.lineno - 2) + opening + "\n" * (node.lineno > 1)
        return above + body + "\n" + "".join(f"{it} = None\n" for it in bound if it != self.name)

    def _edits(self, boxed: Set[str]) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
        code, outer = self.code, {*self.code.co_freevars, *self.globals}
        own = {it for inner in _codes(code) for it in inner.co_varnames + inner.co_cellvars}
        for name in own & boxed | {*code.co_freevars} & {*self.globals}:
            raise Error(f"`{name}` is two variables in `{code.co_qualname}`: rename one")
        for default in self.defaults():
            if not isinstance(default, ast.Constant):
                yield default, "None"
        for it, owner, receiver in _within(self.node, self.owner, ""):
            match it:
                case ast.Name(name) if (full := _mangled(name, owner)) in outer:
                    if full in boxed or full != name:
                        yield it, f"{full}.value" if full in boxed else full
                case ast.Attribute(_, name) if (full := _mangled(name, owner)) != name:
                    assert it.end_lineno and it.end_col_offset
                    line, end = it.end_lineno, it.end_col_offset
                    start = end - len(name.encode())
                    yield (
                        ast.Name(
                            name, lineno=line, col_offset=start, end_lineno=line, end_col_offset=end
                        ),
                        full,
                    )
                case ast.Nonlocal(names) if boxed & {*names}:
                    kept = [name for name in names if name not in boxed]
                    yield it, f"nonlocal {', '.join(kept)}" if kept else "pass"
                case ast.Call(ast.Name("super"), []) if owner and "__class__" in outer:
                    yield it, f"super(__class__, {receiver})"


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _source_of(code, code.co_filename)


def keep_text(function: FunctionType) -> None:
    """Reads the file now, before it can be edited."""
    with suppress(NoSource):
        source_of(function)


@lru_cache(4096)
def _source_of(code: CodeType, file: str) -> Source:
    has_text = False
    for text in filter(None, _texts(code, file)):
        has_text = True
        if found := _find(code, text):
            return found
    # `cloudpickle` keeps no name of a file in code.
    for name, text in reversed(list(SHIPPED)):
        if found := _find(code.replace(co_filename=name), text):
            return found
    if has_text:
        raise NoSource(
            f"`{file}` is no longer the source of `{code.co_qualname}`", "import or run it again"
        )
    raise NoSource(
        f"Python has not kept the source of `{code.co_qualname}`",
        "define it in a file or a notebook",
    )


def _texts(code: CodeType, file: str) -> Iterator[str]:
    yield "".join(linecache.getlines(file))
    # IPython keeps a `%%time` cell only in its history, as the last argument of a call.
    if file == "<timed exec>":
        for cell in reversed(getattr(sys.modules["__main__"], "_ih", ())):
            match _statements(cell) if "run_cell_magic('time'" in cell else None:
                case [ast.Expr(ast.Call(args=[*_, ast.Constant(str(body))]))]:
                    yield body.lstrip("\n")
    # This reads the file again, and knows the interactive prompt.
    with suppress(OSError):
        yield "".join(inspect.findsource(code)[0])


@lru_cache(16)
def _statements(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, ValueError):
        return ast.parse(text).body
    return []


def _find(code: CodeType, text: str) -> Source | None:
    """The definition in `text` that compiles to `code`."""
    statements = _statements(text)
    line = code.co_firstlineno
    around = [it for it in statements if _first_line(it) <= line <= (it.end_lineno or 0)]
    # Code depends on what its unit imports, and a notebook compiles a statement at a time.
    importing = [
        it
        for it in statements
        if it in around or not isinstance(it, ast.FunctionDef | ast.ClassDef)
    ]
    twins = (it for unit in (importing, around) for it in _compiled(unit, code))
    # pytest puts its own code in the place of each `assert`.
    is_rewritten = any("@pytest_ar" in it.co_names for it in _codes(code))
    place = (code.co_qualname, line)
    twin = next(
        (
            it
            for it in twins
            if it == code or is_rewritten and (it.co_qualname, it.co_firstlineno) == place
        ),
        None,
    )
    if twin is None:
        return None
    found = [
        (node, owner)
        for statement in around
        for node, owner in _definitions(statement, "")
        if _first_line(node) == line and _defines(node, code)
    ]
    # Of lambdas in lambdas, the last is the innermost.
    return Source(text, twin, *found[-1]) if found else None


def _compiled(statements: list[ast.stmt], like: CodeType) -> list[CodeType]:
    flags = like.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError):
        unit = ast.Module(statements, [])
        return list(_codes(compile(unit, like.co_filename, "exec", flags, dont_inherit=True)))
    return []


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(it.lineno for it in (node, *getattr(node, "decorator_list", ())))


def _defines(node: Definition, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return node.name == code.co_name
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    operations = ("LOAD_", "BUILD_", "RETURN_CONST")
    places = [it.positions for it in dis.get_instructions(code) if it.opname.startswith(operations)]
    spans = [
        ((it.lineno or 0, it.col_offset or 0), (it.end_lineno or 0, it.end_col_offset))
        for it in places
        if it and it.end_col_offset
    ]
    whole = ((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))
    is_within = all(
        start <= first and last <= end or (first, last) == whole for first, last in spans
    )
    # A lambda that only gives another has the same spans as that, but one more within it.
    inner = sum(isinstance(it, ast.Lambda) for it in ast.walk(body))
    has_as_many = inner >= sum(it.co_name == "<lambda>" for it in _codes(code)) - 1
    return code.co_name == "<lambda>" and bool(spans) and is_within and has_as_many


def _definitions(node: ast.AST, owner: str) -> Iterator[tuple[Definition, str]]:
    """Each function in `node`, with the name of the nearest class around it."""
    if isinstance(node, Definition):
        yield node, owner
    for child in ast.iter_child_nodes(node):
        yield from _definitions(child, node.name if isinstance(node, ast.ClassDef) else owner)


def _within(node: ast.AST, owner: str, receiver: str) -> Iterator[tuple[ast.AST, str, str]]:
    """Each node, with the class that it has been taken out of, and what `super()` is of there."""
    yield node, owner, receiver
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, Definition):
        if not receiver:
            children = [it for it in children if it not in getattr(node, "decorator_list", ())]
        receiver = next((it.arg for it in node.args.posonlyargs + node.args.args), "None")
    for child in children:
        yield from _within(child, "" if isinstance(node, ast.ClassDef) else owner, receiver)


def _mangled(name: str, owner: str) -> str:
    is_private = name.startswith("__") and not name.endswith("__") and owner.lstrip("_")
    return f"_{owner.lstrip('_')}{name}" if is_private else name


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _rebinds(code: CodeType, name: str) -> bool:
    """Whether `code`, or code in it, assigns this variable of an outer function."""
    steps = ((it.opname, it.argval) for it in dis.get_instructions(code))
    return name in code.co_freevars and (
        any(it in (("STORE_DEREF", name), ("DELETE_DEREF", name)) for it in steps)
        or any(_rebinds(it, name) for it in code.co_consts if isinstance(it, CodeType))
    )


def _may_draw(node: ast.AST) -> bool:
    """Whether some `.random` may be NumPy's module, and not only to make a generator."""
    for parent in ast.walk(node):
        for it in ast.iter_child_nodes(parent):
            is_called = isinstance(parent, ast.Call) and parent.func is it
            is_maker = isinstance(parent, ast.Attribute) and parent.attr in OWN_GENERATORS
            if (
                isinstance(it, ast.Attribute)
                and it.attr == "random"
                and not (is_called or is_maker)
            ):
                return True
    return False
