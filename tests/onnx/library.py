# The plain versions that a model has must agree with the kernels that a run has.
# run: --entry fourier -i x=[0.5,1,-2,3,7,1] -i n=12
# run: --entry fourier -i x=[0.5,1,-2,3,7,1] -i n=67
# run: --entry factors -i x=[0.5,1,-2,3,7,1,4]
import numpy as np


def fourier(x, n):
    half = np.fft.rfft(x, n)
    return half.real, np.fft.irfft(half * half, n), np.fft.ifft(x, n).imag


def factors(x):
    a = np.sin(np.outer(x, x + 1)) + np.diag(x)
    w, v = np.linalg.eigh(a + a.T)
    u, s, vh = np.linalg.svd(a)
    return w, (v * np.sin(w)) @ v.T, s, u @ vh, np.linalg.qr(a).Q
