# run: -i 'x=[3.0,4]'
import matplotlib.pyplot as plt
import norms
from kit import GAIN, gains

try:
    from absent import fast
except ImportError:
    fast = None

DATA = open("missing.csv").read()


def main(x):
    gains.amplify(x)
    if fast is not None:
        return fast(x)
    return norms.unit(x), norms.amplified(x), GAIN


def show(x):
    plt.plot(x, DATA)
