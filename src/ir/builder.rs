//! Appending instructions to open blocks, and what is known of each value.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::arena::Extracts;
use super::budget::Budget;
use super::{
    Block, Built, Constant, Dim, Graph, HostCode, Instr, ListOp, Op, Site, SiteId, TensorType,
    Type, Unwrapped, Value, Values, fold,
};
use crate::kernels::{Array, Bits, DType, Extent};

/// What a pure instruction computes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Expr {
    pub op: Op,
    pub args: Values,
}

struct Facts {
    scope: u32,
    site: SiteId,
    expr: Option<Rc<Expr>>,
    /// An int64 of rank 0 as a polynomial, where it is more than itself.
    symbolic: Option<Box<Dim>>,
    /// It would be a constant if the sizes of tensors were.
    from_sizes: bool,
    /// Its instruction has been taken out of its block, and will come after any new one.
    is_later: bool,
}

/// What is known of a tensor that began, on some path, as a single number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Splat {
    /// An int64 with a bit for each axis that it has only through broadcasting, the last axis lowest.
    /// A higher bit says that the number is zero.
    pub axes: Value,
    /// The branch or the loop where the paths met.
    pub site: SiteId,
}

/// A block under construction.
pub(crate) struct Scope {
    id: u32,
    pub block: Block,
}

pub(crate) struct Builder {
    pub graph: Graph,
    /// Where new instructions come from.
    pub site: SiteId,
    /// New instructions cannot fail, whatever their types say, because earlier ones did not.
    pub trusted: bool,
    /// The application's own operators, if the graph is to run.
    pub host_code: Vec<HostCode>,
    /// Whether what runs the graph will have the library's kernels. If not, their plain versions are built.
    pub has_kernels: bool,
    /// A result that may have several types has been given one, and a run with another fails.
    pub has_narrowed_result: bool,
    facts: Vec<Facts>,
    /// Whether all values so far have core dtypes, and whether one is complex.
    is_all_core: bool,
    has_complex: bool,
    open: Vec<Scope>,
    /// By scope. Scope 0, of constants and inputs, is always open.
    is_open: Vec<bool>,
    /// By the hash of its expression, so that growing the table reads nothing else.
    computed: FxHashMap<u64, Value>,
    singles: FxHashMap<(DType, Bits, usize), Value>,
    /// The entry's named dimensions.
    names: FxHashMap<Value, String>,
    /// By counter, a bound on the last trip of its loop.
    pub last_trips: FxHashMap<Value, Dim>,
    /// The same as a number, which also loops of unknown length have.
    pub(super) most_trips: FxHashMap<Value, i128>,
    pub splats: FxHashMap<Value, Splat>,
    pub(super) extracts: Extracts,
    pub unwrapped: FxHashMap<Value, Unwrapped>,
    /// By the magnitude of a complex tensor, its parts.
    pub(super) magnitudes: FxHashMap<Value, [Value; 2]>,
    /// What source should call values, if the graph is to be written out.
    pub(super) labels: Option<FxHashMap<Value, Rc<str>>>,
    pub(super) budget: Budget,
    /// What each step counts as.
    pub step_cost: usize,
    pub(super) folding_budget: usize,
    /// The most loops around a value that a derivative puts on a tape.
    pub taped_depth: usize,
}

impl std::ops::Deref for Builder {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl Default for Builder {
    fn default() -> Self {
        let mut graph = Graph::default();
        graph.sites.push(Site::default());
        Self {
            graph,
            site: SiteId(0),
            trusted: false,
            host_code: Vec::new(),
            has_kernels: true,
            has_narrowed_result: false,
            facts: Vec::new(),
            is_all_core: true,
            has_complex: false,
            open: Vec::new(),
            is_open: vec![true],
            computed: FxHashMap::default(),
            singles: FxHashMap::default(),
            names: FxHashMap::default(),
            last_trips: FxHashMap::default(),
            most_trips: FxHashMap::default(),
            splats: FxHashMap::default(),
            extracts: Extracts::default(),
            unwrapped: FxHashMap::default(),
            magnitudes: FxHashMap::default(),
            labels: None,
            budget: Budget::default(),
            step_cost: 1,
            folding_budget: fold::BUDGET,
            taped_depth: 0,
        }
    }
}

impl Builder {
    /// If a branch of an open block gives `value`, and each arm an integer constant: its condition, and those.
    pub fn constant_arms(&self, value: Value) -> Option<(Value, [i64; 2])> {
        let mut instrs = self.open.iter().flat_map(|scope| &scope.block.instrs);
        let branch = instrs.rfind(|it| it.op == Op::If && it.outs.contains(&value))?;
        let at = branch.outs.iter().position(|&out| out == value)?;
        let [yes, no] = [0, 1].map(|arm| self.known_int(branch.blocks[arm].results[at]));
        Some((branch.args[0], [yes?, no?]))
    }

    /// The result of `op` on `args`, which may be a constant or an older value.
    pub fn emit(&mut self, op: Op, args: &[Value]) -> Built<Value> {
        Ok(self.emit_all(op, args)?[0])
    }

    pub fn emit_all(&mut self, op: Op, args: &[Value]) -> Built<Values> {
        self.spend(1 + args.len() / 8)?;
        let (types, proved) = self.infer(&op, args)?;
        if let (Op::Cast(_) | Op::Complex, Some(Type::Tensor(result))) = (&op, types.first()) {
            self.note(result.dtype);
        }
        let can_fail = !proved && !self.trusted;
        let unique = match op {
            // The name of an exact integer is shared, and is the same size as what it names.
            Op::Identity => {
                self.constant(args[0]).is_some()
                    || *self.type_of(args[0]) != Type::Tensor(TensorType::scalar(DType::Int64))
            }
            _ => matches!(op, Op::Host(_) | Op::List(ListOp::New { .. })),
        };
        let ([result], false) = (&types[..], op.has_effect() || unique) else {
            return Ok(self.append(op, args, types, can_fail));
        };
        if !self.is_all_core
            && let Some(expanded) = self.expand_dtypes(&op, args, result)?
        {
            return Ok([expanded][..].into());
        }
        if let Some(simpler) = self.simplify(&op, args, result, proved)? {
            return Ok([simpler][..].into());
        }
        let symbolic = self.symbolic_result(&op, args);
        if let Some(Dim::Const(n)) = symbolic {
            return Ok([self.int(n)][..].into());
        }
        let expr = Expr { op, args: args.into() };
        let hash = FxBuildHasher.hash_one(&expr);
        if let Some(older) = self.lookup(hash, &expr) {
            return Ok([older][..].into());
        }
        let outs = self.append(expr.op.clone(), args, types, can_fail);
        let from_sizes = args.iter().all(|&arg| self.depends_on_sizes_alone(arg));
        let facts = &mut self.facts[outs[0].0 as usize];
        (facts.expr, facts.symbolic) = (Some(Rc::new(expr)), symbolic.map(Box::new));
        facts.from_sizes = from_sizes;
        self.computed.insert(hash, outs[0]);
        Ok(outs)
    }

    /// The result of `op` on `args`, if that has been computed already.
    pub fn find(&self, op: Op, args: &[Value]) -> Option<Value> {
        let expr = Expr { op, args: args.into() };
        self.lookup(FxBuildHasher.hash_one(&expr), &expr)
    }

    fn lookup(&self, hash: u64, expr: &Expr) -> Option<Value> {
        let is_it = |older: &Value| {
            self.is_visible(*older) && self.facts[older.0 as usize].expr.as_deref() == Some(expr)
        };
        self.computed.get(&hash).copied().filter(is_it)
    }

    /// Appends an instruction as it is, with results of the given types.
    pub fn append(
        &mut self,
        op: Op,
        args: &[Value],
        types: impl IntoIterator<Item = Type>,
        can_fail: bool,
    ) -> Values {
        self.append_nested(Instr { can_fail, ..Instr::new(op, args, &[], self.site) }, types)
    }

    pub fn append_nested(
        &mut self,
        mut instr: Instr,
        types: impl IntoIterator<Item = Type>,
    ) -> Values {
        instr.outs = types.into_iter().map(|of| self.local(of)).collect();
        self.push(instr)
    }

    fn push(&mut self, instr: Instr) -> Values {
        let outs = instr.outs.clone();
        self.budget.owe(outs.len() / 2);
        self.instrs().push(instr);
        outs.iter().for_each(|&out| self.name_sizes(out));
        outs
    }

    /// Gives each unknown size of a new tensor a value. Reading it at once means that nothing
    /// later keeps the tensor alive for its shape alone.
    fn name_sizes(&mut self, value: Value) {
        let Type::Tensor(tensor) = self.type_of(value) else { return };
        if !tensor.dims.contains(&Dim::Unknown) {
            return;
        }
        let named = self.type_of(value).clone().map_dims(|axis, dim| {
            if *dim != Dim::Unknown {
                return dim.clone();
            }
            let int = Type::Tensor(TensorType::scalar(DType::Int64));
            let size = self.append(Op::Size(axis), &[value], [int], false)[0];
            self.facts[size.0 as usize].from_sizes = true;
            self.mark_natural(size)
        });
        self.graph.retype(value, named);
    }

    pub(super) fn mark_natural(&mut self, value: Value) -> Dim {
        Dim::clone(self.facts[value.0 as usize].symbolic.insert(Dim::of(value, true).into()))
    }

    fn add_value(&mut self, of: Type, constant: Option<Constant>, scope: u32) -> Value {
        if let Some(tensor) = of.element() {
            self.note(tensor.dtype);
        }
        self.facts.push(Facts {
            scope,
            site: self.site,
            expr: None,
            symbolic: None,
            from_sizes: constant.is_some(),
            is_later: false,
        });
        self.graph.add_value(of, constant)
    }

    fn note(&mut self, dtype: DType) {
        self.is_all_core &= dtype.is_core();
        self.has_complex |= dtype.is_complex();
    }

    /// Whether any value has been complex.
    pub fn has_complex(&self) -> bool {
        self.has_complex
    }

    /// A value of the innermost open block, which the caller must define.
    pub fn local(&mut self, of: Type) -> Value {
        let scope = self.open.last().map_or(0, |scope| scope.id);
        self.add_value(of, None, scope)
    }

    /// An input of the whole graph, whose sizes are constants or made of symbols.
    pub fn input(&mut self, of: Type) -> Value {
        self.add_value(of, None, 0)
    }

    /// An input that stands for a value of another graph, of which `depends_on_sizes_alone` said so.
    pub fn input_like(&mut self, of: Type, depends_on_sizes_alone: bool) -> Value {
        let value = self.input(of);
        self.facts[value.0 as usize].from_sizes = depends_on_sizes_alone;
        value
    }

    /// An input that is a size.
    pub fn symbol(&mut self, name: Option<&str>) -> Value {
        let value = self.input(Type::Tensor(TensorType::scalar(DType::Int64)));
        self.facts[value.0 as usize].from_sizes = true;
        self.mark_natural(value);
        self.names.extend(name.map(|name| (value, name.to_owned())));
        value
    }

    /// Puts into the types of `inputs` the constants, or the other symbols, that `known` has for symbols.
    pub fn fix_sizes(&mut self, inputs: &[Value], known: &[(Value, Value)]) {
        let sizes: FxHashMap<_, _> =
            known.iter().map(|&(symbol, size)| (symbol, self.dim_of(size))).collect();
        for &input in inputs {
            let fixed = self
                .type_of(input)
                .map_dims(|_, dim| dim.evaluated(&|symbol| sizes.get(&symbol).cloned()));
            self.graph.retype(input, fixed);
        }
    }

    /// A parameter of the innermost open block.
    pub fn param(&mut self, of: Type) -> Value {
        let value = self.local(of);
        self.open.last_mut().expect("a block is open").block.params.push(value);
        self.name_sizes(value);
        value
    }

    /// A constant of one element and `rank` axes. If it is complex, `bits` are its real part.
    pub fn single(&mut self, dtype: DType, bits: Bits, rank: usize) -> Value {
        if let Some(&value) = self.singles.get(&(dtype, bits, rank)) {
            return value;
        }
        let of = Type::Tensor(TensorType::new(dtype, std::iter::repeat_n(Dim::ONE, rank)));
        let constant = match dtype.is_complex() {
            true => Constant::Array(Arc::new(
                Array::scalar(dtype, bits, rank).expect("memory for one element"),
            )),
            false => Constant::Single(bits),
        };
        let value = self.add_value(of, Some(constant), 0);
        self.singles.insert((dtype, bits, rank), value);
        value
    }

    /// A constant that the graph is given.
    pub fn array(&mut self, array: Array<'static>) -> Value {
        let budget = (array.len() * array.dtype().size()).saturating_mul(fold::BUDGET_FOR_A_BYTE);
        self.folding_budget = self.folding_budget.saturating_add(budget);
        self.add_array(array)
    }

    pub(super) fn add_array(&mut self, array: Array<'static>) -> Value {
        match (array.len() == 1 && !array.dtype().is_complex()).then(|| array.first()) {
            Some(Ok(bits)) => self.single(array.dtype(), bits, array.rank()),
            _ => {
                let of = Type::Tensor(TensorType::of(&array));
                self.add_value(of, Some(Constant::Array(Arc::new(array))), 0)
            }
        }
    }

    pub fn enter_site(&mut self, site: Site) {
        self.site = SiteId(self.graph.sites.len() as u32);
        self.graph.sites.push(site);
    }

    pub fn open(&mut self) {
        self.is_open.push(true);
        self.open.push(Scope { id: self.is_open.len() as u32 - 1, block: Block::default() });
    }

    pub fn close(&mut self) -> Scope {
        let scope = self.open.pop().expect("a block is open");
        self.is_open[scope.id as usize] = false;
        scope
    }

    pub fn reopen(&mut self, scope: Scope) {
        self.is_open[scope.id as usize] = true;
        self.open.push(scope);
    }

    /// Builds in a new block, which is closed whether or not `build` succeeds.
    pub fn scoped<T>(&mut self, build: impl FnOnce(&mut Self) -> Built<T>) -> Built<(Scope, T)> {
        self.open();
        let built = crate::diagnostic::recurse(|| build(self));
        let scope = self.close();
        Ok((scope, built?))
    }

    /// Builds instructions that cannot fail, whatever their types say.
    pub fn trusting<T>(&mut self, build: impl FnOnce(&mut Self) -> Built<T>) -> Built<T> {
        let trusted = std::mem::replace(&mut self.trusted, true);
        let built = build(self);
        self.trusted = trusted;
        built
    }

    /// Builds before the outermost open loop that makes none of `reads`, which must be all that
    /// `build` reads. What may fail or has an effect is built here instead.
    pub fn before_loops<T>(
        &mut self,
        reads: &[Value],
        build: impl Fn(&mut Self) -> Built<T>,
    ) -> Built<T> {
        // An open block is newer than those around it.
        let newest = reads.iter().map(|value| self.facts[value.0 as usize].scope).max();
        let can_leave = |scope: &Scope| Some(scope.id) > newest && !scope.block.params.is_empty();
        let Some(depth) = (1..self.open.len()).find(|&depth| can_leave(&self.open[depth])) else {
            return build(self);
        };
        let inner: Vec<_> = (depth..self.open.len()).map(|_| self.close()).collect();
        let first = self.facts.len();
        let moved = self.scoped(&build).map(|(mut trial, result)| {
            let mut is_quiet = true;
            trial.block.walk(&mut |instr| is_quiet &= !instr.can_fail && !instr.op.has_effect());
            is_quiet.then(|| {
                let made = self.facts[first..].iter_mut().filter(|facts| facts.scope == trial.id);
                made.for_each(|facts| facts.scope = self.open[depth - 1].id);
                self.instrs().append(&mut trial.block.instrs);
                result
            })
        });
        inner.into_iter().rev().for_each(|scope| self.reopen(scope));
        moved?.map_or_else(|| build(self), Ok)
    }

    /// How many blocks are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// The instructions of the innermost open block.
    pub fn instrs(&mut self) -> &mut Vec<Instr> {
        &mut self.open.last_mut().expect("a block is open").block.instrs
    }

    /// Takes the instructions from `start` on out of the innermost open block.
    pub fn take_from(&mut self, start: usize) -> Vec<Instr> {
        let instrs = self.instrs();
        if 2 * start >= instrs.len() {
            return instrs.split_off(start);
        }
        // The longer part keeps the memory, since it may be most of what planning holds.
        let earlier = instrs.drain(..start).collect();
        std::mem::replace(instrs, earlier)
    }

    /// Appends instructions that were taken out.
    pub fn put_back(&mut self, mut later: Vec<Instr>) {
        let instrs = self.instrs();
        if later.len() > instrs.len() {
            later.reserve_exact(instrs.len());
            later.splice(..0, std::mem::take(instrs));
            *instrs = later;
        } else {
            instrs.append(&mut later);
        }
    }

    /// Says whether `instrs`, which were taken out, will come after the next new instructions. If
    /// so, those cannot share their results.
    pub fn set_later(&mut self, instrs: &[Instr], is_later: bool) {
        for out in instrs.iter().flat_map(|instr| &instr.outs) {
            self.facts[out.0 as usize].is_later = is_later;
        }
    }

    /// Whether a new instruction may read `value`.
    pub fn is_visible(&self, value: Value) -> bool {
        let facts = &self.facts[value.0 as usize];
        self.is_open[facts.scope as usize] && !facts.is_later
    }

    /// Whether `value` is of the innermost open block.
    pub fn is_local(&self, value: Value) -> bool {
        self.open.last().is_some_and(|scope| scope.id == self.facts[value.0 as usize].scope)
    }

    /// `dim`, or unknown if it mentions a value of a closed block.
    pub fn visible_dim(&self, dim: &Dim) -> Dim {
        if dim.all_values(&|value| self.is_visible(value)) { dim.clone() } else { Dim::Unknown }
    }

    pub fn expr(&self, value: Value) -> Option<Rc<Expr>> {
        self.facts[value.0 as usize].expr.clone()
    }

    pub fn site_of(&self, value: Value) -> SiteId {
        self.facts[value.0 as usize].site
    }

    /// An int64 of rank 0, as a size.
    pub fn dim_of(&self, value: Value) -> Dim {
        let symbolic = || self.facts[value.0 as usize].symbolic.as_deref().cloned();
        self.known_int(value)
            .map(Dim::Const)
            .or_else(symbolic)
            .unwrap_or_else(|| Dim::of(value, false))
    }

    /// Whether `limit` is at least `dim` on every trip of the loops whose counters are in that.
    pub fn stays_within(&self, dim: &Dim, limit: &Dim) -> bool {
        dim.is_increasing()
            && limit.is_at_least(&dim.evaluated(&|trip| self.last_trips.get(&trip).cloned()))
    }

    /// Whether `value` would be a constant if the sizes of the graph's inputs were.
    pub fn depends_on_sizes_alone(&self, value: Value) -> bool {
        self.facts[value.0 as usize].from_sizes
    }

    /// Whether the sizes are proved different, or are named dimensions that count as different.
    pub fn differ(&self, a: &Dim, b: &Dim) -> bool {
        if let (Dim::Const(a), Dim::Const(b)) = (a, b) {
            return a != b;
        }
        let named = |dim: &Dim| dim.all_values(&|value| self.names.contains_key(&value));
        named(a) && named(b) && a.clashes_with(b)
    }

    pub fn show_dim(&self, dim: &Dim) -> Extent {
        let spelled = dim.unclamped().spelled(&|value| self.names.get(&value).cloned());
        Extent::Spelled(spelled.unwrap_or_else(|| "_".to_owned()))
    }

    /// Sizes whose `Debug` form is `[N, 3]`.
    pub fn show(&self, dims: &[Dim]) -> Vec<Extent> {
        dims.iter().map(|dim| self.show_dim(dim)).collect()
    }

    /// A type as an annotation spells it.
    pub fn show_type(&self, tensor: &TensorType) -> String {
        match &tensor.dims[..] {
            [] => tensor.dtype.to_string(),
            dims => format!("{}{:?}", tensor.dtype, self.show(dims)),
        }
    }
}
