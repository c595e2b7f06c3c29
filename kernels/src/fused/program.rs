//! Turning a graph into steps, and giving each step's result a register. Knows no shapes.

use smallvec::{SmallVec, smallvec};

use super::Node;
use super::flat::MOST_SLOTS;
use super::map::Loop;
use super::native::Native;
use crate::reduce::Folder;
use crate::scalar::table;
use crate::{BinaryOp, Bits, DType};

/// Holds the program of a single operation without the heap.
type List<T> = SmallVec<[T; 4]>;

/// Values are numbered by slot: first the inputs, then the constants, then the steps' results.
pub(super) struct Program {
    pub inputs: List<Input>,
    pub constants: List<Stored>,
    pub steps: SmallVec<[Step; 1]>,
    /// The step that writes each output.
    pub outputs: List<usize>,
    pub registers: usize,
    /// The size of the largest element.
    pub widest: usize,
    /// The work for each element, in the units of `share`.
    pub cost: usize,
    pub has_folds: bool,
    /// Whether `flat` can run it: there are few values, and every step is a plain map.
    pub is_flat: bool,
    pub native: Option<Box<Native>>,
}

pub(super) struct Input {
    pub dtype: DType,
    /// The last step that reads it.
    pub last_use: usize,
}

/// One element as it lies in memory.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Stored(u64);

impl Stored {
    #[inline]
    pub fn new(dtype: DType, bits: Bits) -> Self {
        let bits = if dtype == DType::Bool { Bits::from(bits != 0) } else { bits };
        Self(if cfg!(target_endian = "big") { bits << (64 - 8 * dtype.size()) } else { bits })
    }
}

pub(super) struct Step {
    pub work: Work,
    /// Slots. Those past the arity repeat the first.
    pub operands: [usize; 3],
    /// The size of each operand's elements.
    pub sizes: [u8; 3],
    /// For each operand, a bit for each of the first 64 inputs that it depends on.
    pub inputs: [u64; 3],
    pub arity: u8,
    pub dtype: DType,
    pub place: Place,
    pub node: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Work {
    Map(Loop),
    /// An integer operation that refuses some right operands.
    Checked(Loop, BinaryOp),
    Fold(Folder),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Register(usize),
    Output(usize),
}

impl Program {
    pub fn new(inputs: &[DType], nodes: &[Node], outputs: &[usize]) -> Self {
        let dtypes = dtypes(inputs, nodes);
        let mut program = Self {
            inputs: inputs.iter().map(|&dtype| Input { dtype, last_use: 0 }).collect(),
            constants: List::new(),
            steps: SmallVec::new(),
            outputs: List::new(),
            registers: 0,
            widest: dtypes.iter().chain(inputs).map(|dtype| dtype.size()).max().unwrap_or(1),
            cost: 0,
            is_flat: false,
            native: None,
            has_folds: nodes.iter().any(|node| matches!(node, Node::RowReduce(..))),
        };
        let mut slots: List<usize> = smallvec![0; nodes.len()];
        for (slot, node) in slots.iter_mut().zip(nodes) {
            if let Node::Input(input) = *node {
                *slot = input;
            } else if let Node::Const(dtype, bits) = *node {
                *slot = program.first_step();
                program.constants.push(Stored::new(dtype, bits));
            }
        }

        let pairs = pairs(nodes, &dtypes, outputs);
        for (at, &node) in nodes.iter().enumerate() {
            let (work, operands) = match pairs[at] {
                Pairing::Inner => continue,
                Pairing::Outer(both, operands) => (Work::Map(both), List::from_slice(&operands)),
                Pairing::Alone => match work(node, &dtypes) {
                    Some(work) => (work, node.operands().collect()),
                    None => continue,
                },
            };
            let operands = operands.iter().map(|&operand| (slots[operand], dtypes[operand]));
            slots[at] = program.push(work, &operands.collect::<List<_>>(), dtypes[at], at);
        }

        let computed = program.steps.len();
        for (output, &node) in outputs.iter().enumerate() {
            let (first, dtype) = (program.first_step(), dtypes[node]);
            let mut slot = slots[node];
            if slot < first || program.outputs.contains(&(slot - first)) {
                let copy = Work::Map(table::cast::<Loop>(dtype, dtype));
                slot = program.push(copy, &[(slot, dtype)], dtype, node);
            }
            program.steps[slot - first].place = Place::Output(output);
            program.outputs.push(slot - first);
        }
        let may_fail = program.steps.iter().any(|step| matches!(step.work, Work::Checked(..)));
        if program.steps.len() == computed && !may_fail {
            program.native = Native::new(nodes, &dtypes, inputs.len(), outputs, computed);
        }
        program.allocate_registers();
        program.is_flat = program.slots() <= MOST_SLOTS
            && program.steps.iter().all(|step| matches!(step.work, Work::Map(_)));
        program
    }

    /// The slot of the first step's result.
    #[inline]
    pub fn first_step(&self) -> usize {
        self.inputs.len() + self.constants.len()
    }

    #[inline]
    pub fn slots(&self) -> usize {
        self.first_step() + self.steps.len()
    }

    fn push(
        &mut self,
        work: Work,
        operands: &[(usize, DType)],
        dtype: DType,
        node: usize,
    ) -> usize {
        let padded = [0, 1, 2].map(|at| *operands.get(at).unwrap_or(&operands[0]));
        self.cost += match work {
            Work::Map(map) | Work::Checked(map, _) => map.cost,
            Work::Fold(_) => 1,
        };
        let inputs = padded.map(|(slot, _)| match slot.checked_sub(self.first_step()) {
            Some(step) => self.steps[step].inputs.iter().fold(0, |all, some| all | some),
            None if slot < self.inputs.len().min(MOST_SLOTS) => 1 << slot,
            None => 0,
        });
        self.steps.push(Step {
            work,
            inputs,
            operands: padded.map(|(slot, _)| slot),
            sizes: padded.map(|(_, dtype)| dtype.size() as u8),
            arity: operands.len() as u8,
            dtype,
            place: Place::Register(0),
            node,
        });
        self.slots() - 1
    }

    fn allocate_registers(&mut self) {
        let first = self.first_step();
        let mut last_use: List<usize> =
            (0..self.slots()).map(|at| at.saturating_sub(first)).collect();
        for (at, step) in self.steps.iter().enumerate() {
            step.operands.iter().for_each(|&slot| last_use[slot] = at);
        }
        for (input, &last) in self.inputs.iter_mut().zip(&last_use) {
            input.last_use = last;
        }
        let mut free = List::new();
        for at in 0..self.steps.len() {
            let Step { work, operands, sizes, dtype, place, .. } = self.steps[at];
            // A result may overwrite an operand only element for element.
            let mut free_after = List::new();
            for (position, &slot) in operands.iter().enumerate() {
                if slot >= first
                    && last_use[slot] == at
                    && !operands[..position].contains(&slot)
                    && let Place::Register(register) = self.steps[slot - first].place
                {
                    let in_step = usize::from(sizes[position]) == dtype.size()
                        && !matches!(work, Work::Fold(_));
                    if in_step { free.push(register) } else { free_after.push(register) }
                }
            }
            if let Place::Register(_) = place {
                let register = free.pop().unwrap_or(self.registers);
                self.registers = self.registers.max(register + 1);
                self.steps[at].place = Place::Register(register);
                if last_use[first + at] == at {
                    free_after.push(register);
                }
            }
            free.append(&mut free_after);
        }
    }
}

/// The dtype of each node. The loops rely on the checks here.
fn dtypes(inputs: &[DType], nodes: &[Node]) -> List<DType> {
    let mut dtypes = List::<DType>::new();
    for &node in nodes {
        assert!(node.operands().all(|operand| operand < dtypes.len()));
        dtypes.push(match node {
            Node::Input(input) => inputs[input],
            Node::Const(dtype, _) | Node::Cast(dtype, _) => dtype,
            Node::Unary(_, a) | Node::RowReduce(_, a) => dtypes[a],
            Node::Binary(op, a, b) => {
                assert_eq!(dtypes[a], dtypes[b]);
                if op.is_comparison() { DType::Bool } else { dtypes[a] }
            }
            Node::Select(condition, a, b) => {
                assert_eq!((dtypes[condition], dtypes[a]), (DType::Bool, dtypes[b]));
                dtypes[a]
            }
        });
    }
    dtypes
}

fn work(node: Node, dtypes: &[DType]) -> Option<Work> {
    Some(match node {
        Node::Input(_) | Node::Const(..) => return None,
        Node::Unary(op, a) => Work::Map(table::unary::<Loop>(op, dtypes[a])),
        Node::Binary(op, a, _) if dtypes[a].is_int() && op.can_fault_on_integers() => {
            Work::Checked(table::binary::<Loop>(op, dtypes[a]), op)
        }
        Node::Binary(op, a, _) => Work::Map(table::binary::<Loop>(op, dtypes[a])),
        Node::Select(_, a, _) => Work::Map(table::select::<Loop>(dtypes[a])),
        Node::Cast(to, a) => Work::Map(table::cast::<Loop>(dtypes[a], to)),
        Node::RowReduce(op, a) => Work::Fold(Folder::new(op, dtypes[a])),
    })
}

#[derive(Clone, Copy)]
enum Pairing {
    Alone,
    /// Computed by its one user.
    Inner,
    Outer(Loop, [usize; 3]),
}

/// Finds the operations that can share a loop with their only user, which saves a store and a load.
fn pairs(nodes: &[Node], dtypes: &[DType], outputs: &[usize]) -> List<Pairing> {
    let mut uses: List<usize> = smallvec![0; nodes.len()];
    for used in nodes.iter().flat_map(|node| node.operands()).chain(outputs.iter().copied()) {
        uses[used] += 1;
    }
    let mut pairs: List<Pairing> = smallvec![Pairing::Alone; nodes.len()];
    for (at, &node) in nodes.iter().enumerate() {
        let Node::Binary(outer, left, right) = node else { continue };
        for (operand, other, swapped) in [(left, right, false), (right, left, true)] {
            if let (Node::Binary(inner, a, b), Pairing::Alone, 1) =
                (nodes[operand], pairs[operand], uses[operand])
                && let Some(both) = table::pair::<Loop>(inner, outer, swapped, dtypes[a])
            {
                (pairs[operand], pairs[at]) = (Pairing::Inner, Pairing::Outer(both, [a, b, other]));
                break;
            }
        }
    }
    pairs
}
