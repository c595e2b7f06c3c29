//! Variables and parameters that nothing reads.

use rustc_hash::FxHashMap;

use super::{Function, Linter, is_exempt};
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::ExprKind;

impl Linter<'_> {
    pub(super) fn unused(&mut self, function: &Function, check_params: bool) {
        let Function { def, scope, results, mentions } = function;
        let params: FxHashMap<_, _> = def.params.iter().map(|it| (&it.name.name, it)).collect();
        for (name, usage) in &scope.variables {
            if usage.is_global
                || is_exempt(name)
                || mentions.contains(name)
                || results.contains(name)
                || usage.is_result
            {
                continue;
            }
            let message = match params.get(name) {
                Some(param) => {
                    let mut dims = param.annotation.iter().flat_map(|annotation| &annotation.dims);
                    let gives_a_size =
                        dims.any(|dim| !matches!(self.tree[*dim].kind, ExprKind::Literal(_)));
                    if gives_a_size || !check_params {
                        continue;
                    }
                    format!("the parameter `{name}` is never used")
                }
                None => format!("`{name}` is assigned but never used"),
            };
            let help = format!("if that is meant, call it `_{name}`");
            self.warnings.push(Diagnostic::warning(message).at(usage.span).help(help));
        }
    }
}
