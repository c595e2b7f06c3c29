//! Near misses among names.

/// A longer name gets no suggestion, since comparing two takes the product of their lengths.
const MAX_NAME: usize = 200;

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
    close.sort_unstable();
    close.dedup();
    close.into_iter().map(|(_, candidate)| candidate).collect()
}

pub(crate) fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    nearest(name, candidates).first().map(|best| format!("did you mean `{best}`?"))
}
