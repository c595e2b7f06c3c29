//! The parts of the operators and of the derivatives that are written in the language itself.

pub(crate) const OPERATORS: [&str; 2] = [include_str!("builtins.def"), include_str!("caffe2.def")];
pub(crate) const DERIVATIVES: &str = include_str!("derivatives.def");

macro_rules! modules {
    ($($name:literal: $($file:literal)+,)*) => {
        &[$(($name, concat!($(include_str!(concat!("python/", $file, ".prelude")), "\n"),+))),*]
    };
}

/// The text of each module that Python code can import. It follows Python's rules.
pub(crate) static PYTHON: &[(&str, &str)] = modules![
    "builtins": "builtins/functions" "builtins/numbers" "builtins/iteration" "builtins/sequences" "builtins/mappings" "builtins/strings" "builtins/exceptions",
    "abc": "abc",
    "bisect": "bisect",
    "cmath": "cmath",
    "collections": "collections",
    "collections.abc": "protocols",
    "contextlib": "contextlib",
    "copy": "copy",
    "dataclasses": "dataclasses",
    "decimal": "decimal",
    "enum": "enum",
    "functools": "functools",
    "heapq": "heapq",
    "inspect": "inspect",
    "itertools": "itertools",
    "logging": "logging",
    "math": "math",
    "netc": "netc",
    "numba": "numba",
    "numbers": "protocols",
    "numpy": "numpy/types" "numpy/ndarray" "numpy/ufuncs" "numpy/making" "numpy/shapes" "numpy/reductions" "numpy/products"
        "numpy/elementary" "numpy/floats" "numpy/joining" "numpy/indexing" "numpy/grids" "numpy/calculus"
        "numpy/statistics" "numpy/nans" "numpy/histograms" "numpy/sets" "numpy/polynomials" "numpy/mapping" "numpy/padding"
        "numpy/bits",
    "numpy._likes": "numpy/likes",
    "numpy.exceptions": "numpy/exceptions",
    "numpy.fft": "numpy/fft",
    "numpy.lib": "numpy/lib",
    "numpy.lib.stride_tricks": "numpy/stride_tricks",
    "numpy.linalg": "numpy/linalg/common" "numpy/linalg/elimination" "numpy/linalg/orthogonal" "numpy/linalg/hermitian" "numpy/linalg/singular" "numpy/linalg/schur" "numpy/linalg/eigen" "numpy/linalg/least_squares" "numpy/linalg/norms" "numpy/linalg/products",
    "numpy.ma": "numpy/masked",
    "numpy.polynomial": "numpy/polynomial",
    "numpy.polynomial.legendre": "numpy/legendre",
    "numpy.polynomial.polynomial": "numpy/power_series",
    "numpy.polynomial.polyutils": "numpy/polyutils",
    "numpy.random": "numpy/random/bits" "numpy/random/ziggurat" "numpy/random/samplers" "numpy/random/generators",
    "numpy.testing": "numpy/testing",
    "numpy.typing": "numpy/hints",
    "operator": "operator",
    "random": "random",
    "scipy": "scipy/package",
    "scipy.constants": "scipy/constants",
    "scipy.fft": "scipy/fft",
    "scipy.fftpack": "scipy/fftpack",
    "scipy.integrate": "scipy/integrate",
    "scipy.interpolate": "scipy/interpolate",
    "scipy.linalg": "scipy/linalg/common" "scipy/linalg/systems" "scipy/linalg/banded" "scipy/linalg/decompositions" "scipy/linalg/functions" "scipy/linalg/equations" "scipy/linalg/matrices",
    "scipy.ndimage": "scipy/ndimage",
    "scipy.optimize": "scipy/optimize",
    "scipy.signal": "scipy/signal" "scipy/design" "scipy/spectra",
    "scipy.signal.windows": "scipy/windows",
    "scipy.sparse": "scipy/sparse",
    "scipy.spatial": "scipy/spatial",
    "scipy.spatial.distance": "scipy/distance",
    "scipy.special": "scipy/polynomials" "scipy/special",
    "scipy.stats": "scipy/stats" "scipy/samples",
    "sys": "sys",
    "time": "time",
    "types": "types",
    "typing": "typing",
    "warnings": "warnings",
];
