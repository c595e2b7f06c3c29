# run: -i 'x=[1.5,2]' -i n=3
import numpy as np


def main(x, n):
    print("n =", n, x, (n, 0.5), [n], None, {"a": n}, sep=" | ")
    print(f"{x[0]:8.3f} {n:03d} {n=}", "%.1e" % x[1], "{:>4}".format(n), np.float32(0.1))
    if n > 2:
        raise ValueError(f"{n} is more than {len(x)}")
