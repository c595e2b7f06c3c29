//! Which file a path means, whether or not it exists yet.

use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The absolute path without `..` and symbolic links: where a write to `path` would land.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    for _ in 0..MAX_LINKS {
        let existing = path.ancestors().find_map(|it| Some((it, it.canonicalize().ok()?)));
        let Some((known, real)) = existing else { break };
        let mut rest = path.components().skip(known.components().count());
        let Some(next) = rest.next() else { return real };
        // What comes next is missing, or is a link to something that is.
        let target = real.join(next).read_link();
        let mut whole = real.join(target.as_deref().unwrap_or(next.as_ref()));
        whole.extend(rest);
        path = whole;
        if target.is_err() {
            break;
        }
    }
    path
}

/// Whether the two are names of one file, by any kind of link.
pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    // The comparison opens both, which a pipe would notice.
    match a.is_file() && b.is_file() {
        true => same_file::is_same_file(a, b).unwrap_or_else(|_| resolve(a) == resolve(b)),
        false => resolve(a) == resolve(b),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn every_name_of_a_file_is_known() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir_all(at("d/e")).unwrap();
        fs::write(at("old"), "").unwrap();
        fs::write(at("other"), "").unwrap();
        fs::hard_link(at("old"), at("hard")).unwrap();
        let links =
            [("soft", "old"), ("d/up", "../new"), ("far", "d/up"), ("deep", "d/e"), ("o", "o")];
        links.iter().for_each(|(link, target)| symlink(target, at(link)).unwrap());
        let files = [
            &["old", "./old", "hard", "soft", "d/../old"][..],
            &["new", "d/../new", "d/up", "far", "deep/../../new"],
            &["d/new", "deep/../new"],
            &["d/e/gone/new", "deep/gone/new"],
            &["other"],
            &["o"],
        ];
        let names = || files.iter().flat_map(|names| names.iter().map(|name| (names[0], name)));
        for (one, a) in names() {
            for (another, b) in names() {
                assert_eq!(is_same_file(&at(a), &at(b)), one == another, "{a} and {b}");
            }
        }
    }
}
