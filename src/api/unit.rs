//! From source text to nets.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::CustomOperator;
use crate::diagnostic::{Diagnostic, Error, Report, SourceMap};
use crate::driver::{check, derivative, listing, source};
use crate::frontend::lower::Externs;
use crate::frontend::lower::c2s::Script;
use crate::frontend::lower::def::Library;
use crate::net::{EncodedOperators, Net};

use crate::syntax::{self, Dialect};

/// Functions from any number of source texts, of which each can be made a [`Net`].
///
/// ```
/// let mut unit = netc::CompilationUnit::new();
/// unit.add_import("layers", "def dense(x, w):\n    return relu(x @ w)");
/// unit.define("model.def", "
/// from layers import dense
///
/// def model(x: float32[N, 4], w: float32[5, 2]):
///     return dense(x, w)
/// ")?;
/// let error = unit.create_net("model").unwrap_err();
/// assert!(error.to_string().contains("cannot multiply a [N, 4] matrix by a [5, 2] matrix"));
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Default)]
pub struct CompilationUnit {
    sources: Arc<SourceMap>,
    library: Library,
    script: Script,
    externs: Externs,
    /// The name and the text of each module.
    imports: IndexMap<String, (String, String)>,
    functions: IndexMap<String, Dialect>,
    /// What the definitions got wrong, which stands in the way of every net.
    errors: Vec<Diagnostic>,
    warnings: Vec<Report>,
    /// A search of all functions has found no unknown name, and none has been added since.
    names_are_known: bool,
    /// The last text that was defined, if it is Caffe2 script and so has nothing to expand.
    last_script: Option<Arc<str>>,
}

impl CompilationUnit {
    /// A unit with no functions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the functions of `source`, which is Python if `name` ends in `.py`, and Caffe2 script if in `.c2s`.
    ///
    /// `name` is what reports call the text. No file is read: the text can import only what
    /// [`add_import`](Self::add_import) was given. After an error the unit makes no net.
    pub fn define(&mut self, name: &str, source: &str) -> Result<(), Error> {
        self.define_as(name, source, source::dialect_of(Path::new(name)))
    }

    /// Like [`define`](Self::define), whatever `name` ends in.
    pub fn define_as(&mut self, name: &str, source: &str, dialect: Dialect) -> Result<(), Error> {
        self.add(name, source, dialect, false)
    }

    /// Adds the functions of a file, which can also import the files beside it.
    pub fn define_file(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.define_file_as(path.as_ref(), None)
    }

    pub(crate) fn define_file_as(
        &mut self,
        path: &Path,
        dialect: Option<Dialect>,
    ) -> Result<(), Error> {
        let dialect = dialect.unwrap_or_else(|| source::dialect_of(path));
        self.add(&path.to_string_lossy(), &source::read(path)?, dialect, true)
    }

    /// Makes `source` what `import module` means in the texts that are defined from now on. It is
    /// `.def`, or Python if the name is given as `module.py`.
    pub fn add_import(&mut self, module: &str, source: &str) {
        match module.strip_suffix(".py") {
            Some(stem) => self.add_import_as(stem, module, source),
            None => self.add_import_as(module, &format!("{module}.def"), source),
        }
    }

    /// Like [`add_import`](Self::add_import), with the `name` that reports call the text. It is
    /// Python if that ends in `.py`.
    pub fn add_import_as(&mut self, module: &str, name: &str, source: &str) {
        let key = if name.ends_with(".py") { format!("{module}.py") } else { module.into() };
        self.imports.insert(key, (name.into(), source.into()));
    }

    /// Lets the texts that are defined from now on call `net` as the function `name`.
    pub fn define_extern(&mut self, name: &str, net: Net) -> Result<(), Error> {
        if self.externs.contains_key(name) || self.functions.contains_key(name) {
            return Err(Error::message(format!("`{name}` is defined twice")));
        }
        self.externs.insert(name.into(), net);
        Ok(())
    }

    /// Lets the texts that are defined from now on call `operator` by its name.
    pub fn define_operator(&mut self, operator: &CustomOperator) -> Result<(), Error> {
        self.define_extern(operator.name(), operator.to_net())
    }

    /// The top-level functions, in the order of their definitions.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().map(String::as_str)
    }

    /// `main`, or else the last function.
    pub fn default_entry(&self) -> Option<&str> {
        let entry = self.functions.get_key_value("main").or(self.functions.last());
        entry.map(|(name, _)| name.as_str())
    }

    /// Compiles the function `entry`, with all that it calls, and checks its types and shapes.
    pub fn create_net(&mut self, entry: &str) -> Result<Net, Error> {
        let net = self.lower(entry)?;
        check(&net)?.into_iter().for_each(|warning| self.warn(warning));
        Ok(net)
    }

    /// The warnings of every call so far.
    pub fn warnings(&self) -> &[Report] {
        &self.warnings
    }

    /// The last text that was defined, with its templates filled in.
    pub fn expanded(&self) -> String {
        let (tree, block) = self.library.expanded();
        self.last_script.as_deref().map_or_else(|| syntax::print(tree, block), String::from)
    }

    /// Makes lowering heed the limits of a run.
    pub(crate) fn set_limits(&mut self, limits: &crate::ir::Limits) {
        self.library.limits = limits.clone();
    }

    /// The net of `entry`, unchecked. The error includes those of the definitions.
    pub(crate) fn lower(&mut self, entry: &str) -> Result<Net, Error> {
        self.lower_into(entry, None)
    }

    /// As `lower`, but the operators of a Caffe2 script function go to `encoded` if that is given.
    pub(crate) fn lower_into(
        &mut self,
        entry: &str,
        encoded: Option<&mut EncodedOperators>,
    ) -> Result<Net, Error> {
        let mut reports = self.errors.clone();
        let net = match self.functions.get(entry) {
            Some(Dialect::Def | Dialect::Python) => {
                let net =
                    self.library.create_net(entry, &self.externs, &self.sources, &mut reports);
                if !self.names_are_known {
                    self.library.unknown_names(&self.externs, &mut reports);
                    self.names_are_known = reports.is_empty();
                }
                net
            }
            _ if !reports.is_empty() => None,
            Some(Dialect::C2s) => {
                let net = self.script.create_net(entry, &self.sources, encoded);
                net.map_err(|errors| reports = errors).ok()
            }
            None => {
                reports.push(self.no_function(entry));
                None
            }
        };
        let errors = self.keep_warnings(reports);
        net.filter(|_| errors.is_empty()).ok_or_else(|| self.error(errors))
    }

    /// What reports call each text that has been read.
    pub(crate) fn source_names(&self) -> impl Iterator<Item = &str> {
        self.sources.files.iter().map(|file| &*file.name)
    }

    fn no_function(&self, name: &str) -> Diagnostic {
        let error = Diagnostic::error(format!("there is no function called `{name}`"));
        let error = error.suggest(name, self.functions());
        if error.notes.is_empty() && !self.functions.is_empty() {
            return error.note(format!("there is {}", listing(self.functions())));
        }
        error
    }

    fn add(
        &mut self,
        name: &str,
        text: &str,
        dialect: Dialect,
        on_disk: bool,
    ) -> Result<(), Error> {
        let (sources, mut reports) = (Arc::make_mut(&mut self.sources), Vec::new());
        let names: Vec<&str> = match dialect {
            Dialect::Def | Dialect::Python => {
                let mut load = |importer: &str, module: &str| match self.imports.get(module) {
                    Some(file) => Ok(file.clone()),
                    None if let Some(file) = self.imports.get(&format!("{module}.py")) => {
                        Ok(file.clone())
                    }
                    None if on_disk => source::read_import(importer, module),
                    None => Err("no source of that name was given to `add_import`".into()),
                };
                let define =
                    if dialect == Dialect::Def { Library::define } else { Library::define_python };
                define(&mut self.library, sources, name, text, &mut load, &mut reports);
                (self.last_script, self.names_are_known) = (None, false);
                self.library.names().collect()
            }
            Dialect::C2s => {
                let file = sources.add_file(name, text);
                self.script.define(file, &self.externs, sources, &mut reports);
                self.last_script = Some(sources.file(file).text.clone());
                self.script.names().collect()
            }
        };
        for name in names {
            let first = *self.functions.entry(name.into()).or_insert(dialect);
            if (first == Dialect::C2s) != (dialect == Dialect::C2s) {
                reports.push(Diagnostic::error(format!("`{name}` is defined in both dialects")));
            }
        }
        let errors = self.keep_warnings(reports);
        self.errors.extend_from_slice(&errors);
        if errors.is_empty() { Ok(()) } else { Err(self.error(errors)) }
    }

    /// Gives back the errors.
    fn keep_warnings(&mut self, mut reports: Vec<Diagnostic>) -> Vec<Diagnostic> {
        for warning in reports.extract_if(.., |report| !report.is_error()) {
            self.warn(Report::new(warning, self.sources.clone()));
        }
        reports
    }

    fn warn(&mut self, warning: Report) {
        /// How far back a repeat is looked for, so that many warnings take linear time.
        const RECENT: usize = 256;
        if !self.warnings.iter().rev().take(RECENT).any(|old| old.diagnostic == warning.diagnostic)
        {
            self.warnings.push(warning);
        }
    }

    fn error(&self, mut errors: Vec<Diagnostic>) -> Error {
        errors.sort_by_key(|error| error.origin.map(|origin| origin.span));
        Error::new(errors, self.sources.clone())
    }
}

impl derivative::Scope for CompilationUnit {
    fn defines(&self, name: &str) -> bool {
        self.library.defines(name)
    }

    fn lower_with(&self, source: &str, entry: &str) -> Result<Net, Error> {
        let (library, sources, externs) =
            (self.library.clone(), self.sources.clone(), self.externs.clone());
        let mut unit = Self { library, sources, externs, ..Self::default() };
        unit.define(derivative::WRAPPER, source)?;
        unit.lower(entry)
    }
}

impl fmt::Debug for CompilationUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("CompilationUnit");
        fields.field("functions", &self.functions.keys()).finish_non_exhaustive()
    }
}
