"""`numpy.fft` and `scipy.fft`."""

import numpy as np
import scipy.fft

X = np.sin(np.arange(1009.0) ** 1.5)
T = X[:60].reshape(3, 4, 5)


def case_lengths(x=X, most=80):
    small = [np.fft.fft(x + 1j * x[::-1], n) for n in range(1, most)]
    return np.concatenate(small), np.fft.ifft(x), np.fft.rfft(x[:1000])


def case_forms(t=T):
    z = t + 1j * t[::-1]
    return (
        np.fft.ifft(t.astype("f4"), 37, 0, "ortho"),
        np.fft.irfft(z, 7, 1, "forward"),
        np.fft.hfft(z.astype("c8")),
        np.fft.ihfft((t * 9).astype(int), 8),
        np.fft.fft(t[:0]),
    )


def case_several_axes(t=T):
    return np.fft.rfftn(t, (6, -1), (2, 0)), np.fft.irfft2(t * 1j), scipy.fft.fftn(t, axes=1)


def case_frequencies(t=T, n=7):
    shifted = np.fft.fftshift(t), np.fft.ifftshift(t, 0)
    lengths = scipy.fft.next_fast_len(n * 149), scipy.fft.prev_fast_len(n * 149, True)
    return shifted, lengths, np.fft.fftfreq(n, 0.1), np.fft.rfftfreq(n)


def case_cosines(t=T):
    plain = [scipy.fft.dct(t, kind, axis=1) for kind in (1, 3, 4)]
    return plain, [scipy.fft.idct(t, kind, 6, norm="ortho") for kind in (1, 2, 3)]


def case_sines(t=T):
    plain = [scipy.fft.idst(t, kind, axis=1) for kind in (1, 2, 4)]
    return plain, [scipy.fft.dst(t, kind, norm="ortho") for kind in (1, 2, 3)]


def case_no_points_raises(x=X):
    return np.fft.fft(x[:0])
