//! The memory limits of Linux's control groups, versions 1 and 2.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// How much of a machine's `memory` and `swap` the process may use, whose folder of `/proc` is given.
pub(super) fn limit(process: &Path, memory: u64, swap: u64) -> u64 {
    let folders = folders(process);
    // No limit is spelled `max` in version 2, and as a huge number in version 1.
    let least = |file: &str, most: u64| {
        let read = |folder: &PathBuf| fs::read_to_string(folder.join(file)).ok();
        folders
            .iter()
            .filter_map(read)
            .filter_map(|text| text.trim().parse().ok())
            .fold(most, u64::min)
    };
    let memory = least("memory.max", least("memory.limit_in_bytes", memory));
    least("memory.memsw.limit_in_bytes", memory.saturating_add(least("memory.swap.max", swap)))
}

/// The folders of the process's groups, and of those above them as far as they are mounted.
fn folders(process: &Path) -> Vec<PathBuf> {
    let [groups, mounts] = ["cgroup", "mountinfo"].map(|name| {
        String::from_utf8_lossy(&fs::read(process.join(name)).unwrap_or_default()).into_owned()
    });
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let of_mount = |line: &str| {
        let (mount, system) = line.split_once(" - ")?;
        let is_unified = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if has_memory(options) => false,
            _ => return None,
        };
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            (if is_unified { controllers.is_empty() } else { has_memory(controllers) })
                .then_some(group)
        })?;
        // A container sees its own group at the top of the mount.
        let mut paths = mount.split(' ').skip(3).map(unescaped);
        let (root, top) = (paths.next()?, paths.next()?);
        let below = Path::new(group).strip_prefix(root).ok()?;
        let is_inside = !below.components().any(|part| part == Component::ParentDir);
        is_inside.then(|| below.ancestors().map(|group| top.join(group)).collect::<Vec<_>>())
    };
    mounts.lines().filter_map(of_mount).flatten().collect()
}

fn unescaped(path: &str) -> PathBuf {
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    escapes.iter().fold(path.to_owned(), |path, (code, plain)| path.replace(code, plain)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1: &str = "40 36 0:36 / @/v1 rw,relatime - cgroup cgroup rw,cpu,memory";
    const V2: &str = "46 36 0:42 / @/v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    /// On a machine with 1000 bytes of memory and 50 of swap. `@` is the folder of `files`.
    fn limit_of(groups: &str, mounts: &str, files: &[(&str, &str)]) -> u64 {
        let folder = tempfile::tempdir().unwrap();
        let mounts = mounts.replace('@', folder.path().to_str().unwrap());
        for (name, text) in [("cgroup", groups), ("mountinfo", &mounts)].iter().chain(files) {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        limit(folder.path(), 1000, 50)
    }

    #[test]
    fn the_least_limit_of_a_group_and_those_above_it_holds() {
        let mut files = vec![("v2/a/b/memory.max", "max"), ("v2/a/other/memory.max", "1")];
        assert_eq!(limit_of("0::/a/b", V2, &files), 1050);
        files.extend([("v2/a/memory.max", "300"), ("v2/memory.max", "400")]);
        assert_eq!(limit_of("0::/a/b", V2, &files), 350);
        files.push(("v2/a/b/memory.swap.max", "0"));
        assert_eq!(limit_of("0::/a/b", V2, &files), 300);
    }

    #[test]
    fn version_1_may_be_mounted_beside_version_2() {
        let (groups, mounts) = ("5:pids:/b\n4:cpu,memory:/a:1\n0::/", format!("{V2}\n{V1}"));
        let mut files = vec![
            ("v1/memory.limit_in_bytes", "9223372036854771712"),
            ("v1/b/memory.limit_in_bytes", "1"),
        ];
        assert_eq!(limit_of(groups, &mounts, &files), 1050);
        files.push(("v1/a:1/memory.limit_in_bytes", "200"));
        assert_eq!(limit_of(groups, &mounts, &files), 250);
        files.push(("v1/a:1/memory.memsw.limit_in_bytes", "210"));
        assert_eq!(limit_of(groups, &mounts, &files), 210);
    }

    #[test]
    fn a_container_sees_its_group_at_the_top() {
        let mount = r"40 36 0:36 /docker/c1 @/my\040groups ro - cgroup cgroup rw,memory";
        let files = [("my groups/memory.limit_in_bytes", "100")];
        assert_eq!(limit_of("4:memory:/docker/c1", mount, &files), 150);
        assert_eq!(limit_of("4:memory:/docker/c2", mount, &files), 1050);
        assert_eq!(limit_of("0::/", V2, &[("v2/memory.max", "100")]), 150);
        assert_eq!(limit_of("0::/../other", V2, &[("v2/memory.max", "100")]), 1050);
    }

    #[test]
    fn what_cannot_be_read_is_no_limit() {
        assert_eq!(limit("/no/such/folder".as_ref(), 1000, 50), 1050);
        assert_eq!(limit_of("nonsense", "1 - cgroup2\n -  \n", &[]), 1050);
        assert_eq!(limit_of("0::/", V2, &[("v2/memory.max", "")]), 1050);
    }
}
