"""What packages ask of their own objects and of modules that do no arithmetic."""

import decimal
import inspect
import logging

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
