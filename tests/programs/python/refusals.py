# check:
import matplotlib.pyplot as plt
import netc
import numpy as np


def countdown(n):
    yield n


def main(x: netc.float32["N", 3]):  # noqa: F821
    plt.plot(x)
    a = np.busday_count(x)
    b = eval("x")
    c = x @ np.ones((4, 2))
    return a, b, c, countdown(3)
