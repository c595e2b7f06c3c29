"""Top-level statements whose writes no name shows."""

GAIN = 1.0
globals()["GAIN"] = 2.0


class Total:
    def __init__(self):
        self.value = 0

    def __lshift__(self, more):
        self.value += more


def refused_globals(t=2.0):
    """`globals`"""
    return GAIN * t


total = Total()
_ = total << 3


def case_operator(t=2.0):
    return total.value * t
