//! Valid and distinct identifiers, close to the names of the blobs.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Expr, Function, Standing, Var, Variables, walk};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif \
    else except finally for from global if import in is lambda nonlocal not or pass raise return \
    try while with yield";

/// What the writer itself may call.
const SPELLED_BY_WRITER: [&str; 3] = ["print", "slice", "Truth"];

pub(super) fn is_identifier(name: &str) -> bool {
    crate::net::declaration::is_word(name) && KEYWORDS.split(' ').all(|keyword| keyword != name)
}

/// `name` itself if it is an identifier.
pub(super) fn identifier(name: &str) -> String {
    let valid: String =
        name.chars().map(|c| if unicode_ident::is_xid_continue(c) { c } else { '_' }).collect();
    match format!("{valid}_") {
        _ if is_identifier(&valid) => valid,
        longer if is_identifier(&longer) => longer,
        _ => format!("_{valid}"),
    }
}

pub(super) struct Names<'a> {
    variables: &'a Variables,
    given: FxHashMap<Var, String>,
    /// The functions and what they call.
    shared: FxHashSet<String>,
    /// Other names for the predefined ones that a port hides.
    pub aliases: IndexMap<String, String>,
    /// The variables of the function being written, and how far each stem has been numbered.
    local: FxHashSet<String>,
    numbers: FxHashMap<String, usize>,
}

impl<'a> Names<'a> {
    pub fn new(variables: &'a Variables, functions: &[Function], defined: &[String]) -> Self {
        let mut used: Vec<_> = SPELLED_BY_WRITER.map(String::from).into();
        for function in functions {
            let mut note = |expr: &Expr| {
                expr.any(&mut |expr| {
                    if let Expr::Predefined(name) = expr {
                        used.push(identifier(name));
                    }
                    false
                });
            };
            function.params.iter().flat_map(|param| &param.default).for_each(&mut note);
            walk(&function.body, &mut |stmt| stmt.operands.iter().for_each(&mut note));
        }
        let ports = variables.0.iter().filter(|variable| variable.standing == Standing::Port);
        let local: FxHashSet<_> = ports.map(|variable| variable.stem.clone()).collect();
        let hidden: Vec<_> = used.iter().filter(|name| local.contains(*name)).cloned().collect();
        let (given, aliases, numbers) = Default::default();
        let mut names = Self {
            variables,
            given,
            shared: used.into_iter().chain(defined.iter().cloned()).collect(),
            aliases,
            local,
            numbers,
        };
        for name in hidden {
            if !names.aliases.contains_key(&name) {
                let alias = names.claim(&name, false);
                names.shared.insert(alias.clone());
                names.aliases.insert(name, alias);
            }
        }
        // The entry chooses first, and may have the name of one of its own variables.
        let ports = std::mem::take(&mut names.local);
        for (at, function) in functions.iter().rev().enumerate() {
            let name = names.of(function.name);
            names.shared.insert(name);
            if at == 0 {
                names.local.extend(ports.iter().cloned());
            }
        }
        names
    }

    /// Starts on the variables of `function`, whose ports choose first.
    pub fn enter(&mut self, function: &Function) {
        (self.local, self.numbers) = Default::default();
        let results = function.results.iter().map(|result| result.var);
        let params = function.params.iter().map(|param| param.var);
        let bound: Vec<_> = params.chain(results).chain(function.given()).collect();
        for &var in &bound {
            let variable = &self.variables[var];
            let stem = &variable.stem;
            if variable.standing == Standing::Port
                && is_identifier(stem)
                && !self.given.contains_key(&var)
                && self.local.insert(stem.clone())
            {
                self.given.insert(var, stem.clone());
            }
        }
        bound.into_iter().for_each(|var| drop(self.of(var)));
    }

    pub fn of(&mut self, var: Var) -> String {
        if !self.given.contains_key(&var) {
            let variable = &self.variables[var];
            let name = self.claim(&variable.stem, variable.gradient.is_some());
            if let Some(gradient) = variable.gradient {
                self.local.insert(format!("d{name}"));
                self.given.insert(gradient, format!("d{name}"));
            }
            self.given.insert(var, name);
        }
        self.given[&var].clone()
    }

    pub fn predefined(&self, name: &str) -> String {
        self.aliases.get(name).cloned().unwrap_or_else(|| identifier(name))
    }

    fn claim(&mut self, stem: &str, has_gradient: bool) -> String {
        let stem = if stem.is_empty() || stem == "_" { String::new() } else { identifier(stem) };
        let number = self.numbers.entry(stem.clone()).or_default();
        let is_free = |name: &String| !self.shared.contains(name) && !self.local.contains(name);
        loop {
            let name = match *number {
                number if stem.is_empty() => format!("t{number}"),
                0 => stem.clone(),
                number => format!("{stem}_{number}"),
            };
            *number += 1;
            if is_free(&name) && (!has_gradient || is_free(&format!("d{name}"))) {
                self.local.insert(name.clone());
                return name;
            }
        }
    }
}
