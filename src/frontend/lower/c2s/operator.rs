//! Calls: what a name refers to, casts, fills, and operators with their attributes and schemas.

use smallvec::SmallVec;

use super::compile::Compiler;
use super::external;
use super::function::{Blob, Form, FunctionId};
use crate::diagnostic::{Diagnostic, Span, mistakable};
use crate::frontend::lower::describe_count;
use crate::net::proto::{Argument, DataType};
use crate::ops::{self, InPlace, Kind, OpDef};
use crate::syntax::tree::{self, ExprId, ExprKind, Ident, Literal, Tree};

const BUILT_INS: [&str; 5] = ["zeros", "ones", "zeros_like", "ones_like", "Module"];

/// Whether the language itself gives a meaning to a call of `name`.
pub(crate) fn is_built_in(name: &str) -> bool {
    BUILT_INS.contains(&name) || matches!(name, "int" | "long" | "float" | "double")
}

/// A keyword argument.
pub(super) type Attribute<'a> = (&'a Ident, ExprId);

impl<'a> Compiler<'a> {
    pub fn call(
        &mut self,
        callee: ExprId,
        arguments: &'a [tree::Argument],
        outputs: &[Blob],
        span: Span,
    ) {
        let tree = self.file.tree;
        let mut operands = SmallVec::<[ExprId; 4]>::new();
        let (name, name_span) = match &tree[callee].kind {
            ExprKind::Name(name) => (&**name, tree[callee].span),
            ExprKind::Field(receiver, method) => {
                operands.push(*receiver);
                (&*method.name, method.span)
            }
            _ => return self.draft.function.failed = true,
        };
        let mut attributes = SmallVec::<[Attribute; 4]>::new();
        for argument in arguments {
            match &argument.keyword {
                Some(keyword) => attributes.push((keyword, argument.value)),
                None => operands.push(argument.value),
            }
        }

        match name {
            "int" => self.cast(DataType::Int32, &operands, outputs, span),
            "long" => self.cast(DataType::Int64, &operands, outputs, span),
            "float" => self.cast(DataType::Float, &operands, outputs, span),
            "double" => self.cast(DataType::Double, &operands, outputs, span),
            "Module" => self.require_one(outputs, span),
            _ if BUILT_INS.contains(&name) => {
                self.fill(name, &operands, &attributes, outputs, span)
            }
            _ => {
                if let Some(callee) = self.callee(name) {
                    return self.inline(callee, &operands, &attributes, outputs, span);
                }
                let inputs = self.values(&operands);
                if name == &*self.draft.function.name {
                    let error = Diagnostic::error(format!("`{name}` calls itself")).at(name_span);
                    self.fail(
                        error
                            .note("calls are inlined, so there is no recursion")
                            .help("use a `while` loop"),
                    );
                } else if caffe2_operator(name).is_some() {
                    self.operator(name, &inputs, &attributes, outputs, span);
                } else {
                    self.unknown_function(name, name_span);
                }
            }
        }
    }

    fn callee(&mut self, name: &str) -> Option<FunctionId> {
        let functions = &mut self.script.functions;
        let index = functions.get_index_of(name).or_else(|| {
            let function = external::function(name, self.file.externs.get(name)?);
            Some(functions.insert_full(name.into(), function).0)
        });
        index.map(FunctionId)
    }

    #[cold]
    fn unknown_function(&mut self, name: &str, span: Span) {
        self.draft.function.failed = true;
        if self.file.damaged || !self.may_report() {
            return;
        }
        let error = match self.file.defs.iter().find(|def| &*def.name.name == name) {
            Some(later) => Diagnostic::error(format!("`{name}` is called above its definition"))
                .related(later.name.span, "defined here")
                .help("in Caffe2 script a function must come before its callers"),
            None => {
                let operators = ops::all()
                    .filter(|op| matches!(op.kind, Kind::Caffe2))
                    .map(|op| -> &str { op.name });
                let externs = self.file.externs.keys().map(String::as_str);
                Diagnostic::error(format!("there is no function or operator called `{name}`"))
                    .suggest(
                        name,
                        self.script
                            .names()
                            .chain(externs)
                            .chain(BUILT_INS)
                            .chain(mistakable(name, operators)),
                    )
            }
        };
        self.fail(error.at(span));
    }

    fn cast(&mut self, to: DataType, operands: &[ExprId], outputs: &[Blob], span: Span) {
        let inputs = self.values(operands);
        self.single(
            Form::Plain("Cast", Box::new([Argument::int("to", to as i64)])),
            &inputs,
            outputs,
            span,
        );
    }

    fn fill(
        &mut self,
        name: &str,
        operands: &[ExprId],
        attributes: &[Attribute],
        outputs: &[Blob],
        span: Span,
    ) {
        let inputs = self.values(operands);
        let like = name.ends_with("_like");
        if let Some((stray, _)) = attributes.iter().find(|(keyword, _)| &*keyword.name != "shape") {
            let error = Diagnostic::error(format!("`{name}` has no attribute `{}`", stray.name));
            return self.fail(error.at(stray.span).note("its only attribute is `shape`"));
        }
        let shape = match (inputs.len(), attributes.first()) {
            (1, _) => Argument::int("input_as_shape", i64::from(!like)),
            (0, Some(&shape)) if !like => {
                let argument = attribute(self.file.tree, shape);
                if argument.f.is_some() || !argument.floats.is_empty() {
                    let error =
                        Diagnostic::error(format!("the shape of `{name}` must be integers"));
                    self.fail(error.at(self.file.tree[shape.1].span));
                }
                argument
            }
            (0, _) if !like => {
                let error = Diagnostic::error(format!("`{name}` needs a shape")).at(span);
                return self.fail(
                    error.help(format!("write `{name}(shape=[2, 3])`, or pass a tensor of sizes")),
                );
            }
            (count, _) => {
                let message = format!("`{name}` takes 1 input, but is given {count}");
                return self.fail(Diagnostic::error(message).at(span));
            }
        };
        let value = Argument::float("value", if name.starts_with("ones") { 1.0 } else { 0.0 });
        self.single(Form::Plain("ConstantFill", Box::new([shape, value])), &inputs, outputs, span);
    }

    /// Appends an operator that is checked against its schema.
    pub fn operator(
        &mut self,
        name: &str,
        inputs: &[Blob],
        attributes: &[Attribute],
        outputs: &[Blob],
        span: Span,
    ) {
        let Some(op) = caffe2_operator(name) else { return self.unknown_function(name, span) };
        if let Some(error) = self.misuse(op, inputs, outputs) {
            self.fail(error.at(span));
        }
        let arguments = attributes.iter().map(|&pair| attribute(self.file.tree, pair)).collect();
        self.draft.push(Form::Plain(op.name, arguments), inputs, outputs, span);
    }

    fn misuse(&self, op: &OpDef, inputs: &[Blob], outputs: &[Blob]) -> Option<Diagnostic> {
        let (name, schema) = (op.name, &op.schema);
        if !schema.inputs.contains(&inputs.len()) {
            let takes = describe_count(&schema.inputs, "input");
            return Some(Diagnostic::error(format!(
                "`{name}` takes {takes}, but is given {}",
                inputs.len()
            )));
        }
        if !schema.outputs.contains(&outputs.len()) {
            let (gives, count) = (describe_count(&schema.outputs, "output"), outputs.len());
            let error = Diagnostic::error(format!("`{name}` has {gives}, but is used for {count}"));
            let too_few = count < *schema.outputs.start();
            return Some(if too_few {
                error.help("assign each output, to `_` if it is not needed")
            } else {
                error
            });
        }
        let allowed: &[usize] = match schema.in_place {
            InPlace::No => &[],
            InPlace::Inputs(allowed) => allowed,
            InPlace::Required if inputs.first() == outputs.first() => &[0],
            InPlace::Required => {
                let error = Diagnostic::error(format!(
                    "`{name}` works in place, so it must be assigned to its first input"
                ));
                return Some(error.help(format!("write `x = {name}(x, ...)`")));
            }
        };
        let overwrites = |&(at, input): &(usize, &Blob)| {
            outputs.iter().skip(usize::from(allowed.contains(&at))).any(|output| output == input)
        };
        let (_, &input) = inputs.iter().enumerate().find(overwrites)?;
        let variable = self.draft.info(input).name.replace('/', ".");
        let error =
            Diagnostic::error(format!("`{name}` cannot write to its own input `{variable}`"));
        Some(error.help("assign the result to another variable"))
    }
}

fn caffe2_operator(name: &str) -> Option<&'static OpDef> {
    ops::find(name).filter(|op| matches!(op.kind, Kind::Caffe2))
}

pub(super) fn attribute(tree: &Tree, (keyword, value): Attribute) -> Argument {
    let number = |id: ExprId| match tree[id].kind {
        ExprKind::Literal(Literal::Int(int) | Literal::Int64(int)) => (Some(int), None),
        ExprKind::Literal(Literal::Bool(flag)) => (Some(flag.into()), None),
        ExprKind::Literal(Literal::Float(float)) => (None, Some(float as f32)),
        ExprKind::Literal(Literal::Float32(float)) => (None, Some(float)),
        _ => (None, None),
    };
    let items = if let ExprKind::List(items) = &tree[value].kind { &items[..] } else { &[] };
    let (i, f) = number(value);
    let floats = items.iter().filter_map(|&item| number(item).1).collect();
    Argument {
        i,
        f,
        floats,
        ..Argument::ints(&*keyword.name, items.iter().filter_map(|&item| number(item).0))
    }
}
