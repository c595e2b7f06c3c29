//! Compiling from a build script. The only part of the library that prints: that is how Cargo listens.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::CompilationUnit;
use crate::diagnostic::Error;

impl CompilationUnit {
    /// For a build script: defines the file at `path`, and saves the net of each of `entries` as
    /// `$OUT_DIR/ENTRY.pb`.
    ///
    /// It prints Cargo's instructions to run the script again when the file or one of its imports
    /// changes, and to show the warnings. Return its error from `main`, and `cargo build` fails with
    /// the report.
    ///
    /// ```no_run
    /// // build.rs
    /// fn main() -> Result<(), netc::Error> {
    ///     netc::CompilationUnit::new().build_for_cargo("src/model.def", &["predict"])
    /// }
    /// ```
    ///
    /// The crate then holds the net:
    ///
    /// ```ignore
    /// let net = netc::Net::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/predict.pb")))?;
    /// ```
    pub fn build_for_cargo(
        mut self,
        path: impl AsRef<Path>,
        entries: &[&str],
    ) -> Result<(), Error> {
        let folder: PathBuf = std::env::var_os("OUT_DIR")
            .ok_or_else(|| Error::message("`OUT_DIR` is not set, so this is not a build script"))?
            .into();
        let saved = self.define_file(path).and_then(|()| {
            entries.iter().try_for_each(|entry| {
                self.create_net(entry)?.save(folder.join(format!("{entry}.pb")))
            })
        });
        // Cargo would take a text that is no file for one that has gone, and never be done.
        let names: IndexSet<&str> = self.source_names().collect();
        for name in names.into_iter().filter(|name| Path::new(name).is_file()) {
            println!("cargo::rerun-if-changed={name}");
        }
        for warning in self.warnings() {
            let text = warning.to_string();
            let lines = text.strip_prefix("warning: ").unwrap_or(&text).lines();
            lines.for_each(|line| println!("cargo::warning={line}"));
        }
        saved
    }
}
