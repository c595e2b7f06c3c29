//! From the literals and files on a command line to tensors of the types that a net asks for.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::arguments::Values;
use super::console::Console;
use crate::api::{default_settings, run_init};
use crate::diagnostic::{Diagnostic, Error, Report};
use crate::driver::{Interface, listing};
use crate::net::Net;
use crate::net::signature::Axis;
use crate::runtime::Settings;
use crate::tensor::{Contents, Loaded, Tensor, disk, parse_literal, read_file};

pub(super) type Named = Vec<(String, Tensor)>;

pub(super) struct Supplied {
    pub inputs: Named,
    pub constants: Named,
    /// What the init net gave.
    pub filled: Named,
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.input.is_empty()
            && self.inputs.is_empty()
            && self.constant.is_empty()
            && self.init.is_none()
    }

    /// For a command that runs nothing.
    pub fn samples_and_constants(
        &self,
        interface: &Interface,
        console: &Console,
    ) -> Result<(Named, Named), Error> {
        self.with_placeholder(interface, console)
            .map(|(samples, constants, _)| (samples, constants))
    }

    /// Also gives what the init net has for the real input, unless that is among the others.
    pub fn with_placeholder(
        &self,
        interface: &Interface,
        console: &Console,
    ) -> Result<(Named, Named, Named), Error> {
        let mut supplied = self.read(interface, &default_settings(), console)?;
        // Published init nets also fill the real input, with a placeholder.
        let data = interface.net.def().op.first().and_then(|op| op.input.first());
        let data = data.filter(|_| interface.net.signature().is_none());
        let mut placeholder: Named =
            supplied.filled.extract_if(.., |(name, _)| Some(&*name) == data).collect();
        let constants = supplied.all_constants();
        placeholder
            .retain(|it| supplied.inputs.iter().chain(&constants).all(|given| given.0 != it.0));
        Ok((supplied.inputs, constants, placeholder))
    }

    pub fn read(
        &self,
        interface: &Interface,
        settings: &Settings,
        console: &Console,
    ) -> Result<Supplied, Error> {
        let reader = Reader { interface, console };
        let constants = reader.bindings(&self.constant)?;
        let mut inputs = reader.bindings(&self.input)?;
        // What an option names wins over a file of many, and a later file over an earlier one.
        for path in self.inputs.iter().rev() {
            let Contents::Named(mut entries, _) = read_file(path)? else {
                let error = Diagnostic::error(format!(
                    "`{}` holds one tensor with no name",
                    path.display()
                ));
                return Err(error
                    .help(format!("say which input it is: `-i NAME={}`", path.display()))
                    .into());
            };
            let taken: FxHashSet<_> = inputs
                .iter()
                .chain(&constants)
                .filter_map(|(name, _)| Some(interface.find(name)?.name))
                .collect();
            entries.retain(|(name, _)| {
                interface.find(name).is_some_and(|target| !taken.contains(&target.name))
            });
            drop(taken);
            reader.entries(path, entries, &mut inputs)?;
        }
        let init =
            self.init.as_ref().map(|path| run_init(&Net::load(path)?, interface, settings.clone()));
        Ok(Supplied { inputs, constants, filled: init.transpose()?.unwrap_or_default() })
    }
}

impl Supplied {
    /// The constants, and what the init net gave for the names that nothing else has.
    pub fn all_constants(&self) -> Named {
        let taken: FxHashSet<_> =
            self.inputs.iter().chain(&self.constants).map(|(name, _)| name).collect();
        self.filled
            .iter()
            .filter(|(name, _)| !taken.contains(name))
            .chain(&self.constants)
            .cloned()
            .collect()
    }
}

struct Reader<'a> {
    interface: &'a Interface,
    console: &'a Console,
}

impl Reader<'_> {
    fn bindings(&self, bindings: &[(String, String)]) -> Result<Named, Error> {
        let mut named = Named::new();
        for (name, value) in bindings {
            let path = Path::new(value);
            let contents = match parse_literal(value) {
                Ok(loaded) => Contents::One(loaded),
                Err(_) if is_file_name(value) => read_file(path)?,
                Err(cause) => {
                    let error = Diagnostic::error(format!(
                        "cannot read `{value:.60}` as the input `{name}`: {cause}"
                    ));
                    return Err(error
                        .help("a value is a literal such as `3`, `[[1, 2.5]]` or `true`, or a file")
                        .into());
                }
            };
            match contents {
                Contents::One(loaded) => named.push((name.clone(), self.fit(name, loaded)?)),
                Contents::Named(entries, _) => {
                    let entries = self.fields(name, path, entries)?;
                    self.entries(path, entries, &mut named)?;
                }
            }
        }
        Ok(named)
    }

    /// Names the entries of a file that is given for `name`: a Module, or a tensor saved alone.
    fn fields<T>(
        &self,
        name: &str,
        path: &Path,
        mut entries: Vec<(String, T)>,
    ) -> Result<Vec<(String, T)>, Error> {
        let is_flat_port = !self.interface.signature.checked && self.interface.find(name).is_some();
        let wants_tensor = is_flat_port || self.interface.annotation(name).is_some();
        if let [(only, _)] = &mut entries[..]
            && (wants_tensor || only == "arr_0")
        {
            *only = name.into();
            return Ok(entries);
        }
        let held = listing(entries.iter().map(|(field, _)| field.as_str()));
        entries.iter_mut().for_each(|(field, _)| *field = format!("{name}/{field}"));
        let first = entries.first().map(|(first, _)| first.clone());
        entries.retain(|(field, _)| self.interface.find(field).is_some());
        let path = path.display();
        let error = match first {
            None => Diagnostic::error(format!("`{path}` holds no tensors")),
            Some(_) if wants_tensor && (entries.is_empty() || !is_flat_port) => Diagnostic::error(
                format!("the input `{name}` is one tensor, but `{path}` holds {held}"),
            )
            .help(format!("to give inputs by the names in the file, use `--inputs {path}`")),
            Some(first) if entries.is_empty() => self.interface.unknown(&first),
            Some(_) => return Ok(entries),
        };
        Err(error.into())
    }

    fn entries(
        &self,
        path: &Path,
        entries: Vec<(String, Result<Loaded, String>)>,
        named: &mut Named,
    ) -> Result<(), Error> {
        for (name, loaded) in entries {
            let is_field = self
                .interface
                .find(&name)
                .is_some_and(|target| target.name != self.interface.port(target.port).name);
            match loaded {
                Ok(loaded) => named.push((name.clone(), self.fit(&name, loaded)?)),
                Err(cause) if is_field => {
                    let warning = Diagnostic::warning(format!(
                        "`{name}` in `{}` was left out: {cause}",
                        path.display()
                    ));
                    self.console.report(&[Report::new(warning, Default::default())]);
                }
                Err(cause) => return Err(disk::cannot_read(path, format!("in `{name}`, {cause}"))),
            }
        }
        Ok(())
    }

    /// Converts to the annotated dtype, if there is one.
    fn fit(&self, name: &str, mut loaded: Loaded) -> Result<Tensor, Error> {
        let tensor = match self.interface.annotation(name) {
            // Only the elements that the net gets are kept.
            None => loaded.into_tensor().and_then(|tensor| match tensor.weakness() {
                None => Ok(Tensor::from_array(self.interface.reads(name, &tensor).0.clone())?),
                Some(_) => Ok(tensor),
            }),
            Some(annotation) => {
                let rank =
                    (!annotation.axes.contains(&Axis::Rest)).then_some(annotation.axes.len());
                if let Some(rank) = rank {
                    loaded = loaded.fit_rank(rank);
                }
                loaded
                    .converted(annotation.dtype, rank)
                    .and_then(|array| Ok(Tensor::from_array(array)?))
            }
        };
        tensor.map_err(|cause| Error::message(format!("in the input `{name}`, {cause}")))
    }
}

/// The file that the value of `-i` or `--const` names, unless it is a literal.
pub(super) fn file_of(value: &str) -> Option<&Path> {
    (is_file_name(value) && parse_literal(value).is_err()).then(|| Path::new(value))
}

fn is_file_name(value: &str) -> bool {
    let extension = disk::extension(Path::new(value));
    Path::new(value).exists()
        || (extension.starts_with(char::is_alphabetic)
            && extension.chars().all(char::is_alphanumeric))
}
