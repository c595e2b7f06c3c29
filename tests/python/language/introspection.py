"""What packages ask of their own objects and of modules that do no arithmetic."""

import collections
import contextlib
import decimal
import enum
import functools
import inspect
import logging
import numbers
import sys
import time
import warnings
from collections import abc

import numpy as np
import scipy.sparse

X = np.array([0.5, -1.5, 2.5, 2.4, -3.6, 7.0])
log = logging.getLogger(__name__)


def documented(function):
    def wrapper(*args):
        return function(*args)

    wrapper.__doc__, wrapper.__name__ = function.__doc__, function.__name__
    return wrapper


@documented
def twice(x):
    """Twice."""
    return 2 * x


class Model:
    def __init__(self, gain, offset=2.0, *, lag=3, **more):
        self.gain, self.offset = gain, offset
        self.__dict__.update(more, lag=lag)


def case_fields(a=1.5):
    model = Model(a, extra=twice(a))
    fields = vars(model)
    model.gain += 1
    fields["offset"] = 5.0
    model.__setattr__("lag", model.__getattribute__("extra"))
    return dict(fields), model.offset, "gain" in model.__dict__, hasattr(model, "__dict__")


def case_parameters(a=1.5):
    model = Model(a)
    spec, parameters = inspect.getfullargspec(model.__init__), inspect.signature(Model).parameters
    defaults = {key: it.default for key, it in parameters.items() if it.default is not it.empty}
    return [getattr(model, name) for name in spec[0][1:]], spec.defaults, defaults


def case_bound_arguments(a=1.5):
    bound = inspect.signature(Model).bind(lag=1, gain=a, extra=2)
    return bound.arguments, bound.args, bound.kwargs


def case_rounding_by_decimal(xs=X):
    modes = [f"ROUND_{it}" for it in "CEILING DOWN FLOOR UP HALF_DOWN HALF_EVEN HALF_UP".split()]
    one = decimal.Decimal("1")
    return np.array([[int(decimal.Decimal(x).quantize(one, it)) for x in xs] for it in modes])


def refused_decimal_arithmetic(a=1.5):
    """can only round a `Decimal`"""
    return float(decimal.Decimal(a) + 1)


def case_classes_that_netc_lacks(xs=X):
    from fractions import Fraction

    log.debug("%d numbers", len(xs))
    return isinstance(xs, (Fraction, scipy.sparse.spmatrix)), scipy.sparse.issparse(xs)


class Unit(str, enum.Enum):
    MILE = "mi"
    METRE = "m"


def case_enum_of_strings(a=1.5):
    sizes = {Unit.MILE: 1609.0, Unit.METRE: 1.0}
    same = Unit.MILE == "mi", "m" != Unit.METRE, Unit("m") is Unit["METRE"], Unit.MILE in ("mi", 1)
    return (
        a * sizes["mi"],
        a * sizes[Unit("m")],
        same,
        len(str(Unit.MILE)),
        Unit.MILE.upper() == "MI",
    )


def case_abstract_classes(xs=X):
    classes = numbers.Integral, numbers.Real, abc.Iterable, abc.Callable, int | float, (str, bytes)
    return np.array([[isinstance(it, cls) for cls in classes] for it in (3, xs[0], xs, len)])


def case_protocols(xs=X):
    names = "__len__", "__array__", "__iter__", "__index__", "__float__"
    found = [[hasattr(it, name) for name in names] for it in (3, 1.5, xs[0], xs, [1], "a")]
    return np.array(found), "numpy" in str(type(xs))


def refused_special_method_of_a_number(a=1.5):
    """does not have `builtins.float.__add__`"""
    return hasattr(a, "__add__")


def case_versions(xs=X):
    try:
        from numpy import trapz as integral
    except ImportError:
        from numpy import trapezoid as integral
    try:
        import scipy.cluster
    except ImportError:
        return None
    is_new = sys.version_info >= (3, 8), np.lib.NumpyVersion(np.__version__) >= "1.10.0"
    return integral(xs), is_new, hasattr(np, "asfarray"), "torch" in sys.modules, scipy is None


class Doubled:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return 2 * getattr(instance, self.name)


@functools.total_ordering
class Size:
    width = Doubled()

    def __init__(self, width):
        self._width = width

    def __eq__(self, other):
        return self.width == other.width

    def __lt__(self, other):
        return self.width < other.width


def case_descriptor_and_ordering(a=1.5):
    pairs = [(Size(a), Size(b)) for b in (1.0, 1.5, 2.0)]
    return np.array([[x <= y, x > y, x >= y] for x, y in pairs]), pairs[0][0].width


def case_defaults_and_timing(xs=X):
    start, sums = time.perf_counter(), collections.defaultdict(float)
    for name, x in zip("aba", xs):
        sums[name] += x
    print(f"{time.perf_counter() - start:.2f} s")
    return sums, isinstance(sums, dict)


def refused_time_as_a_number(a=1.5):
    """a net has no clock"""
    return a if time.time() > 0 else 0.0


def case_settings_that_are_put_back(xs=X):
    before = np.seterr(all="ignore")
    with warnings.catch_warnings(record=True), contextlib.suppress(ValueError):
        xs = xs / int(np.log(xs[1]))
    np.seterr(**before)
    xs = xs.copy()
    return xs, xs[::2].flags.c_contiguous, xs.reshape(2, 3).T.flags["F_CONTIGUOUS"]


class Interval(tuple):
    def __new__(cls, middle, width):
        return super().__new__(cls, (middle - width, middle + width))

    def length(self):
        return self[1] - self[0]


def case_fields_as_keywords(a=1.5):
    def made(gain, offset, lag):
        return Interval(gain, offset * lag)

    return made(**vars(Model(a))).length(), "aB".capitalize().partition("b")[0].isupper()
