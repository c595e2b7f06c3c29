"""Prints the edges of the ziggurats of `numpy.random`. It needs mpmath.

python scripts/ziggurat.py > src/ops/prelude/python/numpy/random/ziggurat.prelude

A ziggurat is 256 layers of one area under a density, so each edge follows from the one below.
"""

import math
import textwrap

import mpmath as mp

mp.mp.dps = 50


def normal() -> list[float]:
    """NumPy's draws scale edges that were found in float64, so these repeat its rounding."""
    edge, area = 3.654152885361009, 0.004928673233974652
    edges = [area / math.exp(-edge * edge / 2), edge]
    for layer in range(254, 0, -1):
        edge = math.sqrt(-2 * math.log(area / edge + math.exp(-edge * edge / 2)))
        if layer == 37:
            edge -= 2 * math.ulp(edge)
        edges.append(edge)
    return edges


def exponential() -> list[float]:
    edge = mp.mpf("7.6971174701310497140446280481")
    area, edges = (edge + 1) * mp.exp(-edge), [edge + 1, edge]
    for _ in range(254):
        edges.append(-mp.log(area / edges[-1] + mp.exp(-edges[-1])))
    return [float(it) for it in edges]


def main() -> None:
    print('"""Made by `scripts/ziggurat.py`. Layer k is sure to edge k - 1 and ends at edge k."""')
    for name, edges in ("_NORMAL_EDGES", normal()), ("_EXPONENTIAL_EDGES", exponential()):
        numbers = ", ".join(map(repr, [0.0, *reversed(edges)])) + ","
        print(f"\n{name} = (\n{textwrap.indent(textwrap.fill(numbers, 116), '    ')}\n)")


if __name__ == "__main__":
    main()
