//! The state of one net's lowering, its limits, and how values become operands.

use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::adjoint::Rules;
use super::code::{Arg, Blob, Code, Op};
use super::comprehension::Made;
use super::draft::Drafting;
use super::dry_run::DryRun;
use super::exception::Catching;
use super::frame::{Closure, Frame};
use super::inline::Active;
use super::iterated::Changed;
use super::library::Library;
use super::scope::Scope;
use super::sharing::Sharing;
use super::transform::Transformed;
use super::value::{Const, Value};
use crate::diagnostic::{Diagnostic, Origin, SourceMap, Span, recurse};
use crate::frontend::lower::Externs;
use crate::net::MAX_DEPTH;
use crate::syntax::tree::{DefId, ExprId, Name, StmtId, Tree};

/// The most operators in a net. Each inlined call and each unrolled trip counts as one too.
pub(crate) const MAX_OPERATORS: usize = 2_000_000;
/// Bounds the work that leaves no operator, such as folding, and operators with many operands.
const MAX_STEPS: usize = 10 * MAX_OPERATORS;
/// How deep calls and expressions may be, together.
const MAX_NESTING: usize = 20_000;
/// The most bytes of names and strings, each counted wherever inlining and unrolling repeat it.
const MAX_TEXT_BYTES: usize = 512 << 20;
const MAX_ERRORS: usize = 50;
/// Larger or deeper sequences of data are known only as blobs.
const MAX_KNOWN_SIZE: usize = 256;
const MAX_KNOWN_DEPTH: usize = 32;

pub(super) struct Lowerer<'a> {
    pub library: &'a Library,
    pub tree: &'a Tree,
    pub externs: &'a Externs,
    pub sources: &'a SourceMap,
    pub code: Code,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The names that have been reported as unknown or unassigned, in each function.
    pub faulty: FxHashSet<(Option<DefId>, Name)>,
    /// A limit has been passed, and nothing more is lowered.
    pub is_halted: bool,

    /// Calls in progress, and finished ones whose variables a closure may still read.
    pub frames: Vec<Frame>,
    pub current: usize,
    /// The frames below this stay for good, because a constant holds a closure of one.
    pub kept_frames: usize,
    pub active: Vec<Active>,
    pub closures: Vec<Closure>,
    pub transformed: Vec<Transformed>,
    pub scopes: FxHashMap<DefId, Rc<Scope>>,
    /// Top-level constants and defaults. `None` while one is being lowered.
    pub constants: FxHashMap<ExprId, Option<Value>>,
    pub is_at_top_level: bool,
    /// The globals that a function has written while computing one of those.
    pub changed_by_constants: FxHashSet<Name>,
    /// The items of the constants that the net unpacks.
    pub unpacked: FxHashMap<(Blob, usize), Vec<Blob>>,
    pub globals: IndexMap<Name, Blob>,
    /// How many writes to a global, or to a list within an expression, have been lowered.
    pub side_effects: usize,
    /// The innermost transform around this point.
    pub transform: Option<(&'static str, Span)>,
    pub rules: Rules,
    pub draft: Option<Drafting>,
    pub dry_run: Option<DryRun>,
    pub sharing: Sharing,
    /// The lists that the loops around this point go over and change.
    pub iterating: Vec<Changed>,
    /// Which blobs hold the items of a generator expression.
    pub made: FxHashMap<Blob, Made>,

    /// The top-level functions that have decorators, as those have made them.
    pub decorated: FxHashMap<DefId, Value>,
    /// The classes of `.def` that the net defines, and the functions that are being made values.
    pub classes: FxHashSet<StmtId>,
    pub reifying: Vec<DefId>,
    pub catching: Catching,
    /// The variables that have a value at each `break` of the innermost loop with an `else`.
    pub set_at_breaks: Option<Vec<usize>>,
    /// The modules that the net imports, each with the member that it takes, if it takes just that.
    pub python_uses: IndexSet<(Name, Option<Name>)>,
    pub operators: usize,
    pub steps: usize,
    text_bytes: usize,
    nesting: usize,
}

impl<'a> Lowerer<'a> {
    pub fn new(library: &'a Library, externs: &'a Externs, sources: &'a SourceMap) -> Self {
        Self {
            library,
            tree: &library.tree,
            externs,
            sources,
            code: Code::new(sources),
            errors: Vec::new(),
            warnings: Vec::new(),
            faulty: FxHashSet::default(),
            is_halted: false,
            frames: Vec::new(),
            current: 0,
            kept_frames: 0,
            active: Vec::new(),
            closures: Vec::new(),
            transformed: Vec::new(),
            scopes: FxHashMap::default(),
            constants: FxHashMap::default(),
            is_at_top_level: false,
            changed_by_constants: FxHashSet::default(),
            unpacked: FxHashMap::default(),
            globals: IndexMap::new(),
            side_effects: 0,
            transform: None,
            rules: Rules::default(),
            draft: None,
            dry_run: None,
            sharing: Sharing::default(),
            iterating: Vec::new(),
            made: FxHashMap::default(),
            decorated: FxHashMap::default(),
            classes: FxHashSet::default(),
            reifying: Vec::new(),
            catching: Catching::default(),
            set_at_breaks: None,
            python_uses: IndexSet::new(),
            operators: 0,
            text_bytes: 0,
            steps: 0,
            nesting: 0,
        }
    }

    pub fn frame(&self) -> &Frame {
        &self.frames[self.current]
    }

    pub fn frame_mut(&mut self) -> &mut Frame {
        &mut self.frames[self.current]
    }

    pub fn origin(&self, span: Span) -> Origin {
        Origin { span, call: self.frame().call }
    }

    /// Reports a mistake. In Python code it is one only if a run gets there, so the net has it.
    pub fn report(&mut self, error: Diagnostic) -> Value {
        let (Some(origin), true) =
            (error.origin, self.frames.get(self.current).is_some_and(|it| it.is_python))
        else {
            return self.report_now(error);
        };
        let help = error.notes.iter().find_map(|it| it.strip_prefix("help: ")).unwrap_or_default();
        let op = self
            .op("Refuse", &[], &[], origin.span)
            .with("message", Arg::Str(error.message.as_str().into()));
        Value::Blob(self.produce(op.with("help", Arg::Str(help.into()))))
    }

    /// Reports it once, however often its place is lowered.
    fn report_now(&mut self, mut error: Diagnostic) -> Value {
        let is_new = |old: &Diagnostic| old.origin != error.origin;
        if !self.is_halted && self.errors.iter().all(is_new) {
            let innermost = self.frames.get(self.current).and_then(|frame| frame.call);
            let calls = std::iter::successors(innermost, |id| self.code.call(*id).site.call);
            for call in calls.take(3).map(|id| self.code.call(id)) {
                error = error.related(call.site.span, format!("in this call of `{}`", call.callee));
            }
            self.errors.push(error);
            self.is_halted = self.errors.len() >= MAX_ERRORS;
        }
        Value::Unknown
    }

    pub fn error(&mut self, span: Span, message: impl Into<String>) -> Value {
        self.report(Diagnostic::error(message).at(span))
    }

    pub fn halt(&mut self, error: Diagnostic) -> Value {
        self.report_now(error);
        self.is_halted = true;
        Value::Unknown
    }

    /// The source under `span`, as a message quotes it.
    pub fn quote(&self, span: Span) -> String {
        match self.sources.snippet(span) {
            text if text.len() > 40 || text.contains('\n') => "this".into(),
            text => format!("`{text}`"),
        }
    }

    pub fn spend(&mut self, operators: usize, steps: usize, span: Span) {
        self.operators = self.operators.saturating_add(operators);
        self.steps = self.steps.saturating_add(steps);
        if (self.operators > MAX_OPERATORS || self.steps > MAX_STEPS) && !self.is_halted {
            let message = format!(
                "inlining and unrolling take this program past the limit of {MAX_OPERATORS} operators"
            );
            let note = "calls, unrolled trips and the work of folding constants count too";
            let help = "a loop over `range` compiles its body once";
            self.halt(Diagnostic::error(message).at(span).note(note).help(help));
        }
        if let Err(fault) = self.library.limits.stop.heed() {
            self.halt(Diagnostic::caused(&fault.into_cause()).at(span));
        }
    }

    pub fn spend_text(&mut self, bytes: usize, span: Span) {
        self.text_bytes = self.text_bytes.saturating_add(bytes);
        if self.text_bytes > MAX_TEXT_BYTES && !self.is_halted {
            let message = format!(
                "inlining and unrolling take this program past the limit of {} MiB of names and strings",
                MAX_TEXT_BYTES >> 20
            );
            self.halt(Diagnostic::error(message).at(span));
        }
    }

    /// For a name that may leave no operator.
    pub fn spend_name(&mut self, name: &str, span: Span) {
        self.spend(0, 1, span);
        self.spend_text(name.len(), span);
    }

    /// How much of [`MAX_OPERATORS`] has been spent.
    pub fn spent(&self) -> usize {
        self.operators.max(self.steps / (MAX_STEPS / MAX_OPERATORS))
    }

    /// Runs one level of the recursion on expressions and calls.
    pub fn nested(&mut self, span: Span, level: impl FnOnce(&mut Self) -> Value) -> Value {
        self.spend(0, 1, span);
        if self.nesting >= MAX_NESTING {
            let message = format!("calls and expressions nest past the limit of {MAX_NESTING}");
            self.halt(Diagnostic::error(message).at(span));
        }
        if self.is_halted {
            return Value::Unknown;
        }
        self.nesting += 1;
        let value = recurse(|| level(self));
        self.nesting -= 1;
        value
    }

    pub fn emit(&mut self, op: Op) {
        let span = if op.foreign.is_some() { self.extern_site(&op) } else { op.origin.span };
        self.spend(1, op.inputs.len() + op.outputs.len(), span);
        let names = op.inputs.iter().chain(&op.outputs).map(|blob| self.code.name_bytes(*blob));
        self.spend_text(names.chain(op.args.iter().map(|(_, arg)| arg.text_bytes())).sum(), span);
        self.check_height(op.height, span);
        self.code.ops.push(op);
    }

    fn extern_site(&self, op: &Op) -> Span {
        let call = op.foreign.map(|at| self.code.foreign[at as usize].1);
        call.map_or(op.origin.span, |call| self.code.call(call).site.span)
    }

    pub fn check_height(&mut self, height: u16, span: Span) {
        if usize::from(height) > MAX_DEPTH {
            let message =
                format!("branches and loops are nested past the limit of {MAX_DEPTH} levels");
            self.halt(Diagnostic::error(message).at(span));
        }
    }

    pub fn op(&self, kind: &'static str, inputs: &[Blob], outputs: &[Blob], span: Span) -> Op {
        Op::new(kind, inputs, outputs, self.origin(span))
    }

    /// Emits `op` with a temporary as its one output.
    pub fn produce(&mut self, mut op: Op) -> Blob {
        self.raise_instead_of_failing(&op);
        let output = self.code.temporary();
        op.outputs.push(output);
        self.emit(op);
        output
    }

    pub fn compute(&mut self, kind: &'static str, inputs: &[Blob], span: Span) -> Blob {
        self.produce(self.op(kind, inputs, &[], span))
    }

    /// Lowers into a block of its own.
    pub fn capture<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> (Vec<Op>, T) {
        let outer = std::mem::take(&mut self.code.ops);
        let result = lower(self);
        (std::mem::replace(&mut self.code.ops, outer), result)
    }

    pub fn operand(&mut self, value: &Value, span: Span) -> Blob {
        if let Value::Blob(blob) = value {
            return *blob;
        }
        let blob = self.code.temporary();
        self.write(blob, value, span);
        blob
    }

    pub fn operands(&mut self, values: &[Value], span: Span) -> Vec<Blob> {
        values.iter().map(|value| self.operand(value, span)).collect()
    }

    pub fn write(&mut self, target: Blob, value: &Value, span: Span) {
        let (kind, inputs) = match value {
            _ if self.is_halted => return,
            Value::Blob(blob) if *blob == target => return,
            Value::Blob(blob) => return self.emit(self.op("Copy", &[*blob], &[target], span)),
            Value::Const(constant) => return self.write_constant(target, constant, span),
            Value::Unknown if let Some(draft) = &self.draft => ("Copy", vec![draft.unknown]),
            Value::Unknown => return self.write_constant(target, &Const::Int(0), span),
            Value::Sequence(sequence) if sequence.is_data => {
                let kind = if sequence.is_list { "List" } else { "Tuple" };
                (kind, self.operands(&sequence.items, span))
            }
            Value::Range(range) => {
                let bounds = [range.start, range.stop, range.step].map(Value::int);
                let bounds =
                    if (range.start, range.step) == (0, 1) { &bounds[1..2] } else { &bounds };
                (if range.unroll { "unroll" } else { "range" }, self.operands(bounds, span))
            }
            _ => {
                let (text, what) = (self.quote(span), value.describe());
                let error = Diagnostic::error(format!("{text} is {what}, but data is needed here"));
                let note =
                    "functions can be called, passed and bound to variables, and nothing else";
                let unknown = self.report(error.at(span).note(note));
                return self.write(target, &unknown, span);
            }
        };
        self.emit(self.op(kind, &inputs, &[target], span));
    }

    fn write_constant(&mut self, target: Blob, constant: &Const, span: Span) {
        let mut cast = |dtype, weak| {
            let weak = self.operand(&Value::Const(weak), span);
            self.emit(self.op(dtype, &[weak], &[target], span));
        };
        let (name, arg) = match constant {
            Const::Int64(value) => return cast("int64", Const::Int(*value)),
            Const::Float32(value) => return cast("float32", Const::Float((*value).into())),
            Const::Huge(value) => {
                let low =
                    self.op("Literal", &[], &[target], span).with("int", Arg::Int(*value as i64));
                return self.emit(low.with("high", Arg::Int((*value >> 64) as i64)));
            }
            Const::Int(value) => ("int", Arg::Int(*value)),
            Const::Float(value) => ("float", Arg::Double(*value)),
            Const::Bool(value) => ("bool", Arg::Int((*value).into())),
            Const::Str(text) => ("string", Arg::Str(text.clone())),
            Const::DType(dtype) => ("dtype", Arg::Str(dtype.name().into())),
            Const::None => ("none", Arg::Int(1)),
            Const::Ellipsis => ("ellipsis", Arg::Int(1)),
        };
        self.emit(self.op("Literal", &[], &[target], span).with(name, arg));
    }

    pub fn sequence(&mut self, items: Vec<Value>, is_list: bool, span: Span) -> Value {
        let value = Value::sequence(items, is_list);
        self.spend(0, value.size(), span);
        match value.depth() > MAX_KNOWN_DEPTH {
            true => Value::Blob(self.operand(&value, span)),
            false => value,
        }
    }

    /// Whether a variable should keep track of what is inside `value`.
    pub fn is_worth_knowing(value: &Value) -> bool {
        !matches!(value, Value::Blob(_)) && (value.size() <= MAX_KNOWN_SIZE || !value.is_data())
    }

    /// `value` in a form that no later assignment changes.
    pub fn snapshot(&mut self, value: &Value, span: Span) -> Value {
        self.map_blobs(value, span, &mut |this, blob| {
            if this.code.pin(blob) {
                return blob;
            }
            let copy = this.compute("Copy", &[blob], span);
            this.code.pin(copy);
            this.note_made(copy, this.made(&Value::Blob(blob)), false);
            copy
        })
    }

    pub fn map_blobs(
        &mut self,
        value: &Value,
        span: Span,
        map: &mut dyn FnMut(&mut Self, Blob) -> Blob,
    ) -> Value {
        match value {
            Value::Blob(blob) => Value::Blob(map(self, *blob)),
            Value::Sequence(sequence) if !self.is_halted => {
                self.spend(0, sequence.items.len(), span);
                let items = sequence.items.iter().map(|item| self.map_blobs(item, span, map));
                Value::sequence(items.collect(), sequence.is_list)
            }
            _ => value.clone(),
        }
    }

    /// The value of `blob`, which is known to hold a tuple of `count` items if that is given.
    pub fn spread(&mut self, blob: Blob, count: Option<usize>, span: Span) -> Value {
        match count {
            Some(count) => Value::tuple(self.unpack(&Value::Blob(blob), count, span)),
            None => Value::Blob(blob),
        }
    }
}
