//! Functions and calls, and the order that their parameters and arguments must have.

use super::Builder;
use crate::syntax::tree::*;

impl Builder<'_> {
    /// A `/` or a `*` among the parameters, which has its sign for a name.
    pub fn divider(&mut self, start: u32, end: u32) -> Box<Param> {
        Box::new(Param::plain(self.word(start, end)))
    }

    /// The parameters without the dividers, each with how it is passed.
    pub fn params(&mut self, written: impl IntoIterator<Item = Box<Param>>) -> Vec<Param> {
        let mut params = Vec::<Param>::new();
        let (mut passing, mut has_slash, mut has_default) = (Passing::EitherWay, false, false);
        let mut lone_star = None;
        for param in written {
            let Ident { ref name, span } = param.name;
            let is_divider = matches!(&**name, "/" | "*");
            let is_plain = param.splice == Splice::None && !is_divider;
            let is_star = param.splice == Splice::Positional || &**name == "*";
            let fault = match passing {
                // `.def` has its own rules for the forms without dividers.
                _ if !is_divider && !self.source.is_python() => None,
                _ if params.last().is_some_and(|last| last.splice == Splice::Keywords) => {
                    Some("no parameter can follow the one with `**`")
                }
                Passing::ByKeyword if is_star => Some("only one parameter can have a `*`"),
                Passing::ByKeyword if is_divider => Some("the `/` must come before the `*`"),
                _ if &**name == "/" && has_slash => Some("there can be only one `/`"),
                _ if &**name == "/" && params.is_empty() => Some("a parameter must precede `/`"),
                Passing::EitherWay if is_plain && has_default && param.default.is_none() => {
                    Some("this parameter needs a default, since an earlier one has one")
                }
                _ => None,
            };
            fault.into_iter().for_each(|fault| self.refuse(span, fault));
            has_default |= param.default.is_some();
            lone_star.take_if(|_| is_plain);
            match &**name {
                "/" if std::mem::replace(&mut has_slash, true) => {}
                "/" => params.iter_mut().for_each(|param| param.passing = Passing::ByPosition),
                "*" => lone_star = Some(span),
                _ => params.push(Param { passing, ..*param }),
            }
            passing = if is_star { Passing::ByKeyword } else { passing };
        }
        if let Some(star) = lone_star {
            self.refuse(star, "a parameter without stars must follow a lone `*`");
        }
        params
    }

    pub fn def(&mut self, def: Def) -> DefId {
        let is_python = self.source.is_python();
        let named = |param: &&Param| is_python || &*param.name.name != "_";
        self.refuse_repeats(def.params.iter().filter(named).map(|param| &param.name), "parameter");
        self.refuse_repeats(def.named_results().iter().map(|result| &result.name), "result");
        self.tree.add_def(def)
    }

    pub fn generic(&mut self, def: Def, type_params: Vec<Ident>) -> DefId {
        let id = self.def(def);
        if !type_params.is_empty() {
            self.refuse_repeats(type_params.iter(), "type parameter");
            Vec::from_iter(self.tree[id].hints())
                .into_iter()
                .for_each(|hint| self.check_type(hint));
            self.unseen.type_params.insert(id, type_params);
            self.has_scoped = true;
        }
        id
    }

    /// A type beside type parameters has a scope of its own, which can neither assign nor suspend.
    pub fn check_type(&mut self, hint: ExprId) {
        let mut pending = vec![hint];
        while let Some(id) = pending.pop() {
            match &self.tree[id].kind {
                ExprKind::Lambda(_) => {}
                ExprKind::Named { .. }
                | ExprKind::Unsupported(Unsupported::Yield | Unsupported::Async) => {
                    return self.refuse(
                        self.tree[id].span,
                        "this type cannot have a `:=`, a `yield` or an `await`",
                    );
                }
                _ => self.tree.for_each_child(id, &mut |child| pending.push(child)),
            }
        }
    }

    pub fn lambda(&mut self, start: u32, params: Vec<Param>, value: ExprId, end: u32) -> ExprId {
        let span = self.tree[value].span;
        let body = vec![self.stmt(span.start, StmtKind::Return(Some(value)), span.end)];
        let name = self.ident(start, start + "lambda".len() as u32);
        let def = self.def(Def {
            name,
            decorators: Vec::new(),
            params,
            results: Results::Unstated,
            body,
            span: self.source.span(start, end),
        });
        self.expr(start, ExprKind::Lambda(def), end)
    }

    pub fn arguments(&mut self, arguments: Vec<Argument>) -> Vec<Argument> {
        self.refuse_repeats(arguments.iter().flat_map(|it| &it.keyword), "keyword argument");
        let (mut has_keyword, mut has_options) = (false, false);
        for Argument { keyword, splice, value } in &arguments {
            let is_positional = keyword.is_none() && *splice != Splice::Keywords;
            let is_late = has_options || has_keyword && *splice == Splice::None;
            if is_positional && is_late && self.source.is_python() {
                let message = "a positional argument cannot follow a keyword argument";
                self.refuse(self.tree[*value].span, message);
            }
            has_keyword |= keyword.is_some();
            has_options |= *splice == Splice::Keywords;
        }
        arguments
    }
}
