//! From a net's operators to statements: variables, control flow and changes in place.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{
    Block, Change, Expr, Function, Kind, Standing, Stmt, UNASSIGNED, Var, Variables,
};
use crate::diagnostic::recurse;
use crate::net::Net;
use crate::net::proto::{NetDef, OperatorDef};
use crate::syntax::tree::BinaryOp;

pub(super) struct Reader<'n> {
    pub net: &'n Net,
    pub variables: Variables,
    pub blobs: FxHashMap<&'n str, Var>,
    /// The function being read, and the last that was begun.
    pub scope: u32,
    pub last_scope: u32,
    /// The functions that the entry needs at the top level.
    pub helpers: Vec<Function>,
    /// Those of them that check annotations, by what they check.
    pub checkers: FxHashMap<String, Var>,
    /// Parameters that are `None` when they are not given.
    pub optional: FxHashSet<Var>,
    /// The blobs that hold the texts of prints.
    pub texts: FxHashSet<&'n str>,
    /// The blobs that an operator or a caller reads.
    pub read: FxHashSet<&'n str>,
}

impl<'n> Reader<'n> {
    pub fn var(&mut self, blob: &'n str) -> Var {
        if let Some(&var) = self.blobs.get(blob) {
            return var;
        }
        let calls = &self.net.sources().calls;
        let local = blob.rsplit_once('/').filter(|(prefix, _)| {
            !calls.is_empty() && prefix.contains(|c: char| c.is_ascii_digit())
        });
        let name = local.map_or(blob, |(_, name)| name);
        let stem = name.split('$').next().unwrap_or_default();
        let standing = match local {
            _ if stem.is_empty() => Standing::Temporary,
            Some(_) => Standing::Inlined,
            None => Standing::Named,
        };
        let var = self.variables.add(stem, standing, self.scope);
        self.blobs.insert(blob, var);
        var
    }

    pub fn temporary(&mut self) -> Var {
        self.variables.add("", Standing::Temporary, self.scope)
    }

    pub fn inputs(&mut self, op: &'n OperatorDef) -> Vec<Expr> {
        op.input.iter().map(|blob| Expr::Var(self.var(blob))).collect()
    }

    pub fn outputs(&mut self, op: &'n OperatorDef) -> Vec<Var> {
        op.output.iter().map(|blob| self.var(blob)).collect()
    }

    pub fn block(&mut self, ops: impl IntoIterator<Item = &'n OperatorDef>) -> Block {
        let mut block = Block::new();
        for op in ops {
            if self.statement(op, &mut block).is_none() {
                self.operator(op, &mut block);
            }
        }
        block
    }

    pub fn subnet(&mut self, op: &'n OperatorDef, name: &str) -> Block {
        recurse(|| self.block(subnet(op, name).into_iter().flat_map(|net| &net.op)))
    }

    /// `None`, with nothing added, for an operator that is an expression or is malformed.
    fn statement(&mut self, op: &'n OperatorDef, block: &mut Block) -> Option<()> {
        let flag = |name| op.argument(name).is_some_and(|argument| argument.i() != 0);
        match (op.r#type(), op.input.len(), op.output.len()) {
            ("If", 1.., _) => {
                let condition = self.condition(op);
                block.push(Stmt::branch(
                    condition,
                    self.subnet(op, "then_net"),
                    self.subnet(op, "else_net"),
                ));
            }
            ("While", 1.., _) => block.push(self.while_loop(op)),
            ("For", 1..=2, 1) => {
                let (mut inputs, item) = (self.inputs(op), self.outputs(op));
                let mut body = self.subnet(op, "loop_net");
                body.extend(inputs.drain(1..).map(Stmt::break_if));
                block.push(Stmt { blocks: vec![body], ..Stmt::new(Kind::For, item, inputs) });
            }
            ("Raise", 0..=1, 0) => {
                let operands = [vec![Expr::bool(false)], self.inputs(op)].concat();
                block.push(Stmt::new(Kind::Assert, Vec::new(), operands));
            }
            ("Refuse", _, 0) => {}
            ("Forget", 0, _) => {
                let forget = |var| Stmt::assign(var, Expr::call(UNASSIGNED, Vec::new()));
                block.extend(self.outputs(op).into_iter().map(forget));
            }
            ("Unpack", 1, 1..) => {
                let inputs = self.inputs(op);
                block.push(Stmt::new(Kind::Unpack, self.outputs(op), inputs));
            }
            ("SetField", 2, 1) => self.change(op, Change::Field(text(op, "name")?.into()), block),
            ("SetIndex", 3.., 1) => self.change(op, Change::Index(None), block),
            ("AddIndex", 3.., 1) => {
                let sign = if flag("subtract") { BinaryOp::Sub } else { BinaryOp::Add };
                self.change(op, Change::Index(Some(sign)), block);
            }
            ("Append", 2, 1) => self.change(op, Change::Append, block),
            ("Insert", 3, 1) => self.change(op, Change::Insert, block),
            ("Pop", 1 | 2, 2) => self.change(op, Change::Pop, block),
            ("Expect", ..) => self.expect(op, block)?,
            ("Grad" | "Vjp" | "Jvp" | "Jacobian" | "Vmap" | "Recompute" | "Implicit", ..) => {
                self.transform(op, block)?
            }
            ("CustomGrad", _, 1) => self.custom_gradient(op, block)?,
            _ => return None,
        }
        Some(())
    }

    fn condition(&mut self, op: &'n OperatorDef) -> Expr {
        Expr::Var(self.var(&op.input[0]))
    }

    fn while_loop(&mut self, op: &'n OperatorDef) -> Stmt {
        let (condition, mut test) = (self.condition(op), self.subnet(op, "cond_net"));
        let mut body = self.subnet(op, "loop_net");
        // The compiler tests the flag of `break` first, and clears it just before the loop.
        if let [guard] = &mut test[..]
            && op.argument("unify").is_some()
            && let (Kind::If, [stopped, running]) = (&guard.kind, &mut guard.blocks[..])
            && let [stop] = &stopped[..]
            && stop.as_assignment().is_some_and(|(var, value)| {
                Expr::Var(var) == condition && *value == Expr::bool(false)
            })
        {
            body.push(Stmt::break_if(guard.operands[0].clone()));
            test = std::mem::take(running);
        }
        // A variable of its own lets the last step of the test nest into the condition.
        let mut tested = condition.clone();
        if let Some((var, value)) = test.last().and_then(Stmt::as_assignment)
            && Expr::Var(var) == condition
            && self.variables[var].standing == Standing::Temporary
        {
            let (own, value) = (self.temporary(), value.clone());
            test.splice(test.len() - 1.., [Stmt::assign(own, value), Stmt::copy(var, own)]);
            tested = Expr::Var(own);
        }
        test.push(Stmt::break_if(tested.negated()));
        test.extend(body);
        Stmt { blocks: vec![test], ..Stmt::new(Kind::Loop, Vec::new(), Vec::new()) }
    }

    /// An operator gives a changed copy, and a statement changes a variable.
    fn change(&mut self, op: &'n OperatorDef, change: Change, block: &mut Block) {
        let (mut operands, mut targets) = (self.inputs(op), self.outputs(op));
        let changed = self.temporary();
        block.push(Stmt::assign(changed, operands.remove(0)));
        let target = std::mem::replace(&mut targets[0], changed);
        block.push(Stmt::new(Kind::Change(change), targets, operands));
        block.push(Stmt::copy(target, changed));
    }
}

pub(super) fn subnet<'n>(op: &'n OperatorDef, name: &str) -> Option<&'n NetDef> {
    op.argument(name)?.n.as_deref()
}

pub(super) fn text<'n>(op: &'n OperatorDef, name: &str) -> Option<&'n str> {
    str::from_utf8(op.argument(name)?.s.as_ref()?).ok()
}

/// An argument that is left out has no strings.
pub(super) fn texts<'n>(op: &'n OperatorDef, name: &str) -> Option<Vec<&'n str>> {
    let all = op.argument(name).map_or(&[][..], |argument| &argument.strings);
    all.iter().map(|bytes| str::from_utf8(bytes).ok()).collect()
}
