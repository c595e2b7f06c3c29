"""The transforms, for plain Python. Each gives a compiled function, with its argument's limits."""

from collections.abc import Callable, Sequence
from typing import Any

from ._capture import Transform
from ._function import Function, Limits
from ._script import literal

Plain = Callable[..., Any]
Compiled = Function[..., Any]
Positions = int | Sequence[int]


def _spelled(option: Any) -> str:
    if type(option) is dict:
        return (
            "{" + ", ".join(f"{_spelled(key)}: {_spelled(it)}" for key, it in option.items()) + "}"
        )
    if type(option) in (list, tuple):
        return "(" + "".join(f"{_spelled(it)}, " for it in option) + ")"
    if (text := literal(option)) is None:
        raise TypeError(f"a transform cannot take the option {option!r}")
    return text


def _transformed(name: str, functions: tuple[Plain, ...], *options: Any) -> Compiled:
    for function in functions:
        if not callable(function):
            raise TypeError(f"`{name}` needs a function, not a `{type(function).__name__}`")
    limits = functions[0]._limits if isinstance(functions[0], Function) else Limits()
    return Function(Transform(name, functions, ", ".join(map(_spelled, options))), limits)


def grad(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """The gradient of `fun`, which gives one number, by the arguments at `argnums`."""
    return _transformed("grad", (fun,), argnums, has_aux)


def value_and_grad(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """The result of `fun` and its gradient, as `scipy.optimize.minimize(jac=True)` takes them."""
    return _transformed("value_and_grad", (fun,), argnums, has_aux)


def vjp(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """Takes the arguments of `fun` and then the gradient of its result, and gives theirs."""
    return _transformed("vjp", (fun,), argnums, has_aux)


def jvp(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """Takes the arguments of `fun` and a tangent for each of `argnums`, and gives the result's."""
    return _transformed("jvp", (fun,), argnums, has_aux)


def jacobian(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """The derivative of each element of the result by each of the argument."""
    return _transformed("jacobian", (fun,), argnums, has_aux)


def jacfwd(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """`jacobian`, in forward mode."""
    return _transformed("jacfwd", (fun,), argnums, has_aux)


def jacrev(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """`jacobian`, in reverse mode."""
    return _transformed("jacrev", (fun,), argnums, has_aux)


def hessian(fun: Plain, argnums: Positions = 0, has_aux: bool = False) -> Compiled:
    """The second derivatives of `fun`."""
    return _transformed("hessian", (fun,), argnums, has_aux)


def vmap(fun: Plain, in_axes: Any = 0, out_axes: Any = 0) -> Compiled:
    """`fun` for each position along an axis of its arguments. `None` shares an argument."""
    return _transformed("vmap", (fun,), in_axes, out_axes)


def checkpoint(fun: Plain) -> Compiled:
    """`fun`, whose derivatives compute it again and so keep nothing of it."""
    return _transformed("checkpoint", (fun,))


def implicit(solver: Plain, residual: Plain) -> Compiled:
    """`solver`, whose derivatives follow from `residual(root, *args)` being zero."""
    return _transformed("implicit", (solver, residual))
