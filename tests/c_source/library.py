# run: --entry algebra -i a=[[4.0,1,0.5],[1,3,0.25],[0.5,0.25,2]] -i x=[1.0,-2,0.5,3,7,2,1,0,4,5,6,1.5]
# run: --entry orders -i n=300
# run: --entry products -i m=13 -i k=300 -i n=37
# run: --entry prints -i x=[0.5,-1.25,1e-7,300.0] -i n=1234567
import numpy as np


def algebra(a, x):
    a, x = a.astype(np.float64), x.astype(np.float64)
    spectrum = np.fft.fft(x)
    return (
        np.linalg.solve(a, x.reshape(3, 4)),
        np.linalg.cholesky(a),
        np.linalg.eigvalsh(a),
        np.abs(spectrum),
        np.fft.ifft(spectrum).real,
    )


def orders(n):
    x = np.round(50 * np.sin(np.arange(n) * 7.0)) * 10.0 ** (np.arange(n) % 5)
    x[::17] = np.nan
    ordered = np.sort(x)
    places = [np.searchsorted(ordered, x), np.searchsorted(ordered, ordered, side="right")]
    return ordered, np.argsort(x, kind="stable"), places, np.argmax(x[1:]), np.nonzero(x > 100)[0]


def products(m, k, n):
    a = np.sin(np.arange(m * k)).reshape(m, k)
    b = np.cos(np.arange(k * n)).reshape(k, n)
    whole = (10 * a).astype(np.int64) @ (10 * b).astype(np.int64)
    return a @ b, b.T @ a.T, a @ b[:, 0].copy(), b.T @ a[0], a[0] @ b, a[0] @ a.T, whole


def prints(x, n):
    x = x.astype(np.float64)
    print(x, x[:2], x.astype(np.float32)[0] / 3, x > 0, x.astype(np.float16), end=" ")
    print(np.arange(n)[:2000].reshape(40, 50), np.linspace(0, 1, 30) + x[0], x / (x - 0.5))
    print(f"{n:,} {n:012_d} {n:#x} {x[1]:*^12.2e} {x[3]:g} {x[2]:.3} {x[0]:+.0%} {x[2]} {-n:<10}|")
    return x
