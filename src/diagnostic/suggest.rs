//! Near misses among names.

/// A longer name gets no suggestion, since comparing two takes the product of their lengths.
const MAX_NAME: usize = 200;

/// The functions of Python, NumPy, SciPy and JAX, parted by white space.
const LIBRARY_NAMES: &str = include_str!("library_names.txt");

/// Whether `name` is a function elsewhere, and so no misspelling of another: `svd` is not `std`.
pub(crate) fn is_library_name(name: &str) -> bool {
    LIBRARY_NAMES.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(name))
}

/// The `functions` that the unknown `name` may be a slip for.
pub(crate) fn mistakable<'a>(
    name: &'a str,
    functions: impl IntoIterator<Item = &'a str>,
) -> impl Iterator<Item = &'a str> {
    let is_meant = is_library_name(name);
    functions.into_iter().filter(move |function| !is_meant || function.eq_ignore_ascii_case(name))
}

/// The candidates that are close to `name`, closest first.
pub(crate) fn nearest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Vec<&'a str> {
    if name.len() > MAX_NAME {
        return Vec::new();
    }
    let lowered = name.to_lowercase();
    let allowed = name.chars().count() / 3;
    let mut close: Vec<_> = candidates
        .into_iter()
        .filter(|candidate| *candidate != name && candidate.len().abs_diff(name.len()) <= 8)
        .map(|candidate| (strsim::osa_distance(&lowered, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .collect();
    // Of `transpose` and `Transpose`, the one in the case that was written.
    close.sort_by_cached_key(|&(distance, it)| (distance, strsim::osa_distance(name, it), it));
    close.dedup();
    close.into_iter().map(|(_, candidate)| candidate).collect()
}

pub(crate) fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    nearest(name, candidates).first().map(|best| format!("did you mean `{best}`?"))
}
