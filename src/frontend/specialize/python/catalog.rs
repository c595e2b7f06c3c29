//! What the library has, for its users to look up.

use super::library::{class_in, definitions, text_of};
use crate::ops::prelude::PYTHON;

/// A public name of a module or a class.
pub(crate) struct Entry {
    pub name: &'static str,
    statement: &'static str,
}

pub(crate) fn modules() -> impl Iterator<Item = &'static str> {
    PYTHON.iter().map(|(name, _)| *name).filter(|name| !name.contains("._"))
}

/// What the module or the class with this full name has, in the order of the names.
pub(crate) fn members(path: &str) -> Option<Vec<Entry>> {
    let texts = text_of(path).map(|text| vec![text]).or_else(|| {
        let (module, class) = path.rsplit_once('.').filter(|_| find(path).is_some())?;
        Some(bodies(text_of(module)?, class)).filter(|it| !it.is_empty())
    })?;
    let all =
        texts.into_iter().flat_map(definitions).map(|(name, statement)| Entry { name, statement });
    let mut public = Vec::from_iter(all.filter(|it| !it.name.starts_with('_')));
    public.sort_by_key(|it| it.name);
    public.dedup_by_key(|it| it.name);
    Some(public)
}

/// That of `class`, and then those of its ancestors in the same module.
fn bodies(module: &'static str, class: &str) -> Vec<&'static str> {
    let Some((_, bases, body)) = definitions(module).get(class).and_then(|it| class_in(it)) else {
        return Vec::new();
    };
    std::iter::once(body).chain(bases.flat_map(|base| bodies(module, base))).collect()
}

pub(crate) fn find(path: &str) -> Option<Entry> {
    let (owner, name) = path.rsplit_once('.')?;
    members(owner)?.into_iter().find(|it| it.name == name)
}

impl Entry {
    /// The head of a function, and what follows it.
    fn function(&self) -> Option<(&str, &str)> {
        self.statement.split_once(&format!("def {}(", self.name))?.1.split_once("):\n")
    }

    /// Its name, with its parameters if it is a plain function.
    pub fn call(&self) -> String {
        let Some((parameters, _)) = self.function() else { return self.name.into() };
        let parameters =
            Vec::from_iter(parameters.split_whitespace()).join(" ").replace("=_missing", "=...");
        format!("{}({})", self.name, parameters.trim_end_matches(','))
    }

    pub fn doc(&self) -> Option<String> {
        let text =
            self.function()?.1.trim_start().strip_prefix("\"\"\"")?.split("\"\"\"").next()?;
        Some(Vec::from_iter(text.split_whitespace()).join(" "))
    }
}
