import numpy as np

GAIN = 2
TABLE = np.arange(3.0)
TABLE *= GAIN


def amplify(x):
    x *= GAIN
    return x
