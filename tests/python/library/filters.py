"""`scipy.signal`."""

import numpy as np
from scipy import signal

X = np.sin(np.arange(120.0) ** 1.5).reshape(40, 3)
K = np.arange(8.0).reshape(4, 2) - 2.5
SOS = signal.butter(3, 0.3, output="sos")


def case_lfilter(x=X, k=K):
    b, a = k[:, 0], [2.0, -0.5]
    return (
        signal.lfilter(b, a, x),
        signal.lfilter(b, a, x, 0, signal.lfilter_zi(b, a)[:, None]),
        signal.lfilter(b.astype("f4"), np.float32(2), x.astype("f4"), 0),
        signal.lfilter([1], [1, 0.5j], (x[:, 0] * 9).astype(int)),
        signal.lfilter([1, 2], [3], np.where(x[:, 0] > 0.9, np.nan, x[:, 0])),
        signal.filtfilt(b, a, x, 0),
        signal.filtfilt(b, a, x[:, 0], padtype="even", padlen=4),
    )


def case_sosfilt(x=X, sos=SOS):
    zi = signal.sosfilt_zi(sos)[:, :, None] * x[0]
    return signal.sosfilt(sos, x), signal.sosfilt(sos, x, 0, zi), signal.sosfiltfilt(sos, x.T)


def case_planar(x=X, k=K):
    return (
        signal.convolve2d(x, k, "same"),
        signal.convolve2d(k, x, "valid"),
        signal.convolve2d(k, x, boundary="wrap"),
        signal.convolve2d((x * 9).astype(int), [[1, 2]], fillvalue=3),
        signal.correlate2d(x, k * 1j, "same", "symm"),
        signal.correlate2d(k, x, "valid"),
    )


def case_convolve(x=X, k=K, n=6):
    return (
        signal.convolve(k, x, "same"),
        signal.correlate(x[:, 0], k[:, 0] * 1j, "same"),
        signal.correlate(k, x, "valid"),
        signal.fftconvolve(x, k[:, :1], "valid", 0),
        [
            signal.correlation_lags(n + at, 9 - at, mode)
            for at in (0, 1)
            for mode in ("same", "valid")
        ],
        signal.hilbert(x, axis=0),
    )


def case_design(n=3, w=0.2):
    return (
        signal.butter(n, w),
        signal.butter(n, [w, 3], "bandpass", analog=True),
        signal.butter(n, 100 * w, "high", output="sos", fs=100),
        signal.butter(n, [w, 0.5], "band", output="sos"),
        signal.cheby1(n + 1, 2, [w, 0.5], "stop", output="sos"),
        signal.freqz(*signal.iirnotch(w, 5), 16, fs=10),
        signal.sosfreqz(SOS, [w, 1]),
        signal.iirpeak(w, 5),
    )
