//! What is known of functions and methods that are not the program's own. Any other may change, keep and give back
//! all that it is given.

/// Packages whose functions change no argument, but for the `WRITERS` and an `out`.
const PACKAGES: &str = "abc argparse cmath collections copy dataclasses enum functools itertools json logging math \
    matplotlib netc numba numpy os pandas pathlib pickle pprint pylab random scipy seaborn sys time timeit tqdm \
    types typing warnings";

const BUILTINS: &str = "abs all any bool callable complex delattr dict divmod enumerate filter float format frozenset \
    getattr hasattr input int isinstance iter len list map max min next open pow print range repr reversed round set \
    setattr slice sorted str sum tuple type zip";

const WRITERS: &str =
    "at copyto delattr fill_diagonal next place put put_along_axis putmask setattr shuffle";

/// They can reach any name of a module.
const REFLECTIVE: &str = "eval exec globals locals modules vars";

/// By how many arguments they can be given by position, none of which is then written: functions whose results share
/// no memory with those.
const FRESH: [(usize, &str); 4] = [
    (
        1,
        "abs absolute angle arccos arcsin arctan ceil conj cos cosh deg2rad degrees exp expm1 floor isfinite isinf isnan \
        log log10 log1p log2 rad2deg radians sign sin sinh sqrt square tan tanh",
    ),
    (
        2,
        "add all any arctan2 argmax argmin concatenate divide dot hypot matmul maximum minimum mod multiply outer power \
        round stack subtract take",
    ),
    (3, "clip cumprod cumsum mean median percentile prod quantile std var"),
    (
        usize::MAX,
        "allclose append arange argsort array array_equal average bincount block cholesky column_stack convolve \
        corrcoef correlate cov cross deepcopy delete det diff eig eigh empty empty_like expm eye fft full full_like \
        gradient histogram hstack identity ifft insert interp inv isclose kron linspace logspace lstsq nonzero norm \
        normal ones ones_like pad pinv polyfit polyval qr rand randn random repeat roll searchsorted solve sort svd \
        tensordot tile trace tril triu uniform unique vstack where zeros zeros_like",
    ),
];

/// Their results are numbers or strings.
const SCALAR: &str = "bool complex float format int isinstance len range repr str";

/// Methods of arrays, containers, strings, plots and files that change neither their object nor their arguments.
const READERS: &str = "all any argmax argmin argsort astype bar clip conj contour contourf copy count cumsum debug dot \
    flatten format get hist imshow index info item items join keys max mean min pcolormesh plot prod ravel reshape \
    round scatter squeeze std sum tolist transpose values var write";

/// Methods of lists, dicts, sets and arrays that change just their object, which may then hold their arguments.
const UPDATERS: &str =
    "add append clear discard extend fill insert pop remove reverse setdefault sort update";

fn lists(words: &str, name: &str) -> bool {
    let is_edge = |at: Option<&u8>| at.is_none_or(|it| *it == b' ');
    let is_word = |at: usize| {
        is_edge(words.as_bytes()[..at].last()) && is_edge(words.as_bytes().get(at + name.len()))
    };
    words.contains(name) && words.match_indices(name).any(|it| is_word(it.0))
}

pub(super) fn is_package(module: &str) -> bool {
    module.split('.').next().is_some_and(|package| lists(PACKAGES, package))
}

pub(super) fn is_builtin(name: &str) -> bool {
    lists(BUILTINS, name)
}

pub(super) fn is_writer(name: &str) -> bool {
    lists(WRITERS, name)
}

pub(super) fn is_reflective(name: &str) -> bool {
    lists(REFLECTIVE, name)
}

pub(super) fn is_fresh(name: &str, positional: usize) -> bool {
    FRESH.iter().any(|&(most, names)| positional <= most && lists(names, name))
}

pub(super) fn is_scalar(name: &str) -> bool {
    lists(SCALAR, name)
}

pub(super) fn is_reader(name: &str) -> bool {
    lists(READERS, name)
}

pub(super) fn is_updater(name: &str) -> bool {
    lists(UPDATERS, name)
}
