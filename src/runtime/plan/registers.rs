//! Which register holds each value, and who owns it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::reads::{Place, Reads};
use super::{Bank, CONSTANT, Plan, Register, Scalar, ScalarRegister, Step, Tensor, Typed};
use crate::ir::{Graph, SiteId, Type, Value};
use crate::kernels::{Bits, DType, Dims, Stop};

pub(super) struct Planner<'g> {
    pub graph: &'g Graph,
    pub stop: &'g Stop,
    pub plan: Plan,
    pub site: SiteId,
    pub reads: Reads,
    /// That of the current instruction, or of what follows the block that has just ended.
    pub place: Place,
    /// How many branches are open.
    pub branches: usize,
    pub busy: Busy,
    /// The values whose last use is the current instruction, and how often it reads each.
    pub dying: FxHashMap<Value, usize>,
    /// Registers to release after the current instruction.
    pub spent: Vec<(Bank, u32)>,
    /// The register to which a value goes at the end of a trip.
    pub wishes: FxHashMap<Value, Register>,
    /// The plan's parameters. The caller keeps their memory alive, so they need no release.
    inputs: FxHashSet<Value>,
    homes: FxHashMap<Value, Register>,
    literals: FxHashMap<(DType, Bits), Scalar>,
    constants: FxHashMap<Value, Tensor>,
}

/// A bit for each register of each bank.
#[derive(Clone, Default)]
pub(super) struct Busy([Vec<u64>; 4]);

impl Busy {
    pub fn set(&mut self, bank: Bank, number: u32, busy: bool) {
        let (words, at, bit) = (&mut self.0[bank as usize], number as usize / 64, number % 64);
        words.resize(words.len().max(at + 1), 0);
        words[at] = words[at] & !(1 << bit) | u64::from(busy) << bit;
    }

    fn is_free(&self, bank: Bank, number: u32) -> bool {
        self.0[bank as usize]
            .get(number as usize / 64)
            .is_none_or(|word| word >> (number % 64) & 1 == 0)
    }

    fn first_free(&self, bank: Bank) -> u32 {
        let words = &self.0[bank as usize];
        let at = words.iter().take_while(|&&word| word == u64::MAX).count();
        at as u32 * 64 + words.get(at).map_or(0, |word| word.trailing_ones())
    }
}

impl<'g> Planner<'g> {
    pub fn new(graph: &'g Graph, stop: &'g Stop) -> Self {
        Self {
            graph,
            stop,
            plan: Plan::default(),
            site: SiteId::default(),
            reads: Reads::default(),
            place: 0,
            branches: 0,
            busy: Busy::default(),
            dying: FxHashMap::default(),
            spent: Vec::new(),
            wishes: FxHashMap::default(),
            inputs: FxHashSet::default(),
            homes: FxHashMap::default(),
            literals: FxHashMap::default(),
            constants: FxHashMap::default(),
        }
    }

    pub fn emit(&mut self, step: Step) {
        self.plan.steps.push(step);
        self.plan.origins.push(self.site);
    }

    pub fn here(&self) -> u32 {
        self.plan.steps.len() as u32
    }

    /// `None` for a value that lives in a scalar register.
    pub fn bank(&self, value: Value) -> Option<Bank> {
        match self.graph.type_of(value) {
            Type::Tensor(tensor) if tensor.is_single() => None,
            Type::Tensor(_) | Type::Boxed => Some(Bank::Array),
            Type::List(item) if item.dims.is_empty() => Some(Bank::Tape),
            Type::List(_) => Some(Bank::List),
            Type::Prepared => Some(Bank::Prepared),
        }
    }

    pub fn new_scalar(&mut self, dtype: DType) -> Scalar {
        self.plan.scalars.push(ScalarRegister { dtype, constant: None });
        self.plan.scalars.len() as Scalar - 1
    }

    pub fn literal(&mut self, dtype: DType, bits: Bits) -> Scalar {
        *self.literals.entry((dtype, bits)).or_insert_with(|| {
            self.plan.scalars.push(ScalarRegister { dtype, constant: Some(bits) });
            self.plan.scalars.len() as Scalar - 1
        })
    }

    pub fn allocate(&mut self, bank: Bank) -> u32 {
        self.occupy(bank, self.busy.first_free(bank))
    }

    fn occupy(&mut self, bank: Bank, number: u32) -> u32 {
        self.busy.set(bank, number, true);
        let count = &mut self.plan.banks[bank as usize];
        *count = (*count).max(number as usize + 1);
        number
    }

    pub fn take_input(&mut self, param: Value, at: usize) {
        let register = match self.bank(param) {
            Some(bank) => Register::Held(bank, self.occupy(bank, at as u32)),
            None => {
                let scalar = self.new_scalar(self.graph.dtype(param));
                self.plan.scalar_params.push((at, scalar));
                Register::Scalar(scalar)
            }
        };
        self.inputs.insert(param);
        self.define(param, register);
    }

    pub fn is_input(&self, value: Value) -> bool {
        self.inputs.contains(&value)
    }

    /// Takes the register that `value` is bound for, if that is free.
    pub fn wanted_register(&mut self, value: Value) -> Option<Register> {
        let Register::Held(bank, number) = *self.wishes.get(&value)? else { return None };
        let is_open = self.bank(value) == Some(bank) && self.busy.is_free(bank, number);
        is_open.then(|| Register::Held(bank, self.occupy(bank, number)))
    }

    /// An empty register that suits `value`.
    pub fn register_for(&mut self, value: Value) -> Register {
        if let Some(wanted) = self.wanted_register(value) {
            return wanted;
        }
        match self.bank(value) {
            Some(bank) => Register::Held(bank, self.allocate(bank)),
            None => Register::Scalar(self.new_scalar(self.graph.dtype(value))),
        }
    }

    /// Gives `value` the content of `register`, packed or unpacked as its type demands.
    pub fn define(&mut self, value: Value, register: Register) {
        let home = match (register, self.bank(value)) {
            (Register::Scalar(scalar), Some(bank)) => {
                Register::Held(bank, self.pack(scalar, self.graph.rank(value)))
            }
            (Register::Held(bank, array), None) => {
                self.spent.push((bank, array));
                Register::Scalar(self.unpack(array, self.graph.dtype(value)))
            }
            _ => register,
        };
        self.homes.insert(value, home);
    }

    pub fn home(&mut self, value: Value) -> Register {
        match (self.graph.bits(value), self.graph.constant(value)) {
            (Some(bits), _) => Register::Scalar(self.literal(self.graph.dtype(value), bits)),
            (None, Some(_)) => Register::Held(Bank::Array, self.borrow(value)),
            (None, None) => self.homes[&value],
        }
    }

    pub fn typed(&self, value: Value, register: Register) -> Typed {
        let element = self.graph.type_of(value).element();
        let (dtype, rank) = element.map_or((DType::Bool, 0), |of| (of.dtype, of.dims.len()));
        Typed { register, dtype, rank }
    }

    /// The only element of `value`.
    pub fn scalar(&mut self, value: Value) -> Scalar {
        match self.home(value) {
            Register::Scalar(scalar) => scalar,
            Register::Held(_, array) => self.unpack(array, self.graph.dtype(value)),
        }
    }

    /// A register in which the current instruction may read `value`, as an array if it is a tensor.
    pub fn borrow(&mut self, value: Value) -> u32 {
        if let Some(&constant) = self.constants.get(&value) {
            return constant;
        }
        if let Some(Ok(array)) = self.graph.constant_array(value) {
            let constant = CONSTANT | self.plan.constants.len() as u32;
            self.plan.constants.push(array);
            self.constants.insert(value, constant);
            return constant;
        }
        match self.home(value) {
            Register::Held(_, number) => number,
            Register::Scalar(scalar) => {
                let array = self.pack(scalar, self.graph.rank(value));
                self.spent.push((Bank::Array, array));
                array
            }
        }
    }

    /// A register with `value` in it that nothing else needs, if that takes no copy.
    pub fn steal(&mut self, value: Value) -> Option<u32> {
        if self.graph.constant(value).is_some() {
            return None;
        }
        match self.home(value) {
            Register::Scalar(scalar) => Some(self.pack(scalar, self.graph.rank(value))),
            Register::Held(_, number) if self.dying.get(&value) == Some(&1) => {
                self.dying.remove(&value);
                Some(number)
            }
            Register::Held(..) => None,
        }
    }

    /// A register with `value` in it, as an array if it is a tensor, that the caller now owns.
    pub fn own(&mut self, value: Value) -> u32 {
        self.steal(value).unwrap_or_else(|| {
            let bank = self.bank(value).unwrap_or(Bank::Array);
            let (from, to) = (self.borrow(value), self.allocate(bank));
            self.emit(Step::Copy { bank, to, from });
            to
        })
    }

    pub fn release(&mut self, value: Value) {
        match self.home(value) {
            Register::Held(bank, number) if self.is_input(value) => {
                self.busy.set(bank, number, false)
            }
            Register::Held(bank, number) => self.spent.push((bank, number)),
            Register::Scalar(_) => {}
        }
    }

    /// Empties the registers that the current instruction was the last to need.
    pub fn settle(&mut self) {
        for value in self.take_dying() {
            self.release(value);
        }
        for (bank, number) in std::mem::take(&mut self.spent) {
            self.emit(Step::Release(bank, number));
            self.busy.set(bank, number, false);
        }
    }

    pub fn take_dying(&mut self) -> Vec<Value> {
        let mut values: Vec<_> = std::mem::take(&mut self.dying).into_keys().collect();
        values.sort_unstable();
        values
    }

    fn pack(&mut self, scalar: Scalar, rank: usize) -> Tensor {
        let (to, dtype) = (self.allocate(Bank::Array), self.plan.dtype(scalar));
        let shape = Box::new(Dims::from_elem(1, rank));
        self.emit(Step::Pack { to, dtype, shape, elements: [scalar].into() });
        to
    }

    fn unpack(&mut self, array: Tensor, dtype: DType) -> Scalar {
        let to = self.new_scalar(dtype);
        self.emit(Step::Unpack { to, array, truth: false });
        to
    }
}
