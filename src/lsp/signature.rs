//! The parameters and the description of anything that can be called, and help with a call.

use lsp_types::*;

use super::names::{Focus, Meaning, Symbol};
use super::workspace::Workspace;
use crate::api::Operator;
use crate::driver::Draft;
use crate::syntax::tree::{
    Block, Def, ExprKind, Literal, Param, Passing, Results, Splice, StmtKind, Tree,
};
use crate::syntax::{OpenCall, print_expression, stars};

pub(super) struct Signature {
    name: String,
    /// As a `def` lists them, with a lone `*` before those that need their keyword.
    pub params: Vec<String>,
    /// With its arrow; may be empty.
    results: String,
}

pub(super) fn help(
    workspace: &Workspace,
    params: TextDocumentPositionParams,
) -> Option<SignatureHelp> {
    let focus = Focus::new(workspace, &params)?;
    let (callee, is_method) = focus.callee()?;
    let signature = Signature::of(focus.draft, &callee)?;
    let client = &workspace.client;
    let mut start = client.encoding.length(&signature.name) + 1;
    let parameters = signature.params.iter().map(|param| {
        let offsets = [start, start + client.encoding.length(param)];
        start = offsets[1] + ", ".len() as u32;
        let label = match client.takes_label_offsets {
            true => ParameterLabel::LabelOffsets(offsets),
            false => ParameterLabel::Simple(param.clone()),
        };
        ParameterInformation { label, documentation: None }
    });
    let active = signature.active(focus.cursor.call.as_ref()?, is_method);
    // An index past the end marks none.
    let active_parameter = Some(active.unwrap_or(signature.params.len()) as u32);
    let information = SignatureInformation {
        label: signature.label(),
        documentation: description(focus.tree, &callee)
            .map(|it| client.signature_format.documentation(it)),
        parameters: Some(parameters.collect()),
        active_parameter: active_parameter.filter(|_| client.takes_active_parameter),
    };
    Some(SignatureHelp {
        signatures: vec![information],
        active_signature: Some(0),
        active_parameter,
    })
}

impl Signature {
    pub fn of(draft: &Draft, symbol: &Symbol) -> Option<Self> {
        let (params, results) = match symbol.meaning {
            Meaning::Function(def) | Meaning::Template(def) => {
                return Some(Self::of_def(draft, &symbol.name, def));
            }
            Meaning::Extern(net) => (
                net.def().external_input.clone(),
                format!(" -> ({})", net.def().external_output.join(", ")),
            ),
            Meaning::Operator(operator) => (split(parameters(operator)?), String::new()),
            _ => return None,
        };
        Some(Self { name: symbol.name.to_string(), params, results })
    }

    pub fn of_def(draft: &Draft, name: &str, def: &Def) -> Self {
        let all =
            |ports: &[Param]| ports.iter().map(|port| spell_port(draft, port)).collect::<Vec<_>>();
        let results = match &def.results {
            Results::Unstated => String::new(),
            Results::Typed(annotation) => format!(" -> {}", draft.sources.snippet(annotation.span)),
            Results::Hinted(hint) => {
                format!(" -> {}", draft.sources.snippet(draft.tree().0[*hint].span))
            }
            Results::Named(results) => format!(" -> ({})", all(results).join(", ")),
        };
        let mut params = all(&def.params);
        let is_named = |it: &Param| it.passing == Passing::ByKeyword || it.splice != Splice::None;
        if let Some(at) = def.params.iter().position(is_named)
            && def.params[at].splice == Splice::None
        {
            params.insert(at, "*".into());
        }
        if let Some(last) = def.params.iter().rposition(|it| it.passing == Passing::ByPosition) {
            params.insert(last + 1, "/".into());
        }
        Self { name: name.into(), params, results }
    }

    pub fn label(&self) -> String {
        format!("{}({}){}", self.name, self.params.join(", "), self.results)
    }

    /// The parameter that the cursor's argument is for.
    fn active(&self, call: &OpenCall, is_method: bool) -> Option<usize> {
        let find = |test: &dyn Fn(&str) -> bool| self.params.iter().position(|param| test(param));
        if let Some(keyword) = call.keyword {
            return find(&|param| keyword_of(param) == Some(keyword))
                .or(find(&|it| it.starts_with("**")));
        }
        let position = call.position + usize::from(is_method);
        let slash = find(&|param| param == "/").filter(|slash| *slash <= position);
        let position = position + usize::from(slash.is_some());
        let rest = find(&|param| param.starts_with('*')).filter(|rest| *rest <= position);
        let takes_it =
            |at: &usize| self.params.get(*at).is_some_and(|it| it != "*" && !it.starts_with("**"));
        Some(rest.unwrap_or(position)).filter(takes_it).filter(|_| call.given.is_empty())
    }
}

/// `axis` of `axis=0`; `None` for a parameter with stars.
pub(super) fn keyword_of(param: &str) -> Option<&str> {
    param.split([':', '=']).next().filter(|name| !name.starts_with(['*', '/']))
}

pub(super) fn spell_port(draft: &Draft, port: &Param) -> String {
    let hint = port.hint.map(|hint| draft.tree().0[hint].span);
    let annotation = port.annotation.as_ref().map(|it| it.span).or(hint);
    let annotation = annotation.map(|span| format!(": {}", draft.sources.snippet(span)));
    let equals = if annotation.is_some() { " = " } else { "=" };
    let default =
        port.default.map(|it| format!("{equals}{}", print_expression(draft.tree().0, it)));
    [
        stars(port.splice),
        &port.name.name,
        &annotation.unwrap_or_default(),
        &default.unwrap_or_default(),
    ]
    .concat()
}

/// Those that the lowering itself defines have their parameters at the start of their description.
fn parameters(operator: &Operator) -> Option<&'static str> {
    let stated = || operator.doc.strip_prefix('`')?.strip_prefix(operator.name)?.strip_prefix('(');
    operator.parameters.or_else(|| Some(stated()?.split_once(")`")?.0))
}

/// Cuts at the commas that are outside brackets.
fn split(list: &str) -> Vec<String> {
    let mut depth = 0;
    let params = list.split(|character| {
        depth +=
            i32::from(matches!(character, '(' | '[')) - i32::from(matches!(character, ')' | ']'));
        character == ',' && depth == 0
    });
    params.map(str::trim).filter(|param| !param.is_empty()).map(String::from).collect()
}

/// An operator's entry in the table, or a docstring.
pub(super) fn description(tree: &Tree, symbol: &Symbol) -> Option<String> {
    match symbol.meaning {
        Meaning::Operator(operator) => Some(operator.doc.into()),
        Meaning::Function(def) | Meaning::Template(def) => docstring(tree, &def.body),
        _ => None,
    }
}

fn docstring(tree: &Tree, body: &Block) -> Option<String> {
    let StmtKind::Expr(value) = tree[*body.first()?].kind else { return None };
    let ExprKind::Literal(Literal::Str(text)) = &tree[value].kind else { return None };
    let blanks = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = text.lines().skip(1).filter(|line| !line.trim().is_empty()).map(blanks).min();
    let lines = text.lines().map(|line| &line[blanks(line).min(margin.unwrap_or(0))..]);
    Some(lines.collect::<Vec<_>>().join("\n").trim().into())
}
