//! Machine code for hot fused graphs, whose values then stay in vector registers.
//!
//! Cranelift has no vectors wider than 16 bytes, so this is a small compiler of its own, for AVX2.
//! It gives the bits that the steps of a `Program` do, and those run wherever it declines.
//! `phases` cuts a graph at its reductions, `operations` and `trace` give the instructions, and
//! `function`, `block` and `x86` turn those into bytes.

mod block;
mod function;
mod operations;
mod phases;
mod trace;
mod x86;

use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use function::{Ahead, Module};
use memmap2::{Mmap, MmapMut};
use phases::Cut;

use super::Node;
use crate::reduce::{Folder, LONG, ROW_LEAF};
use crate::{DType, Isa, Policy};

/// The most addresses in a table.
pub(super) const MOST_ENTRIES: usize = 48;
/// The most leaves of a reduction in one row.
const MOST_LEAVES: usize = super::plan::LONGEST_FOLDED_ROW / ROW_LEAF;
/// The vectors that a function may keep on the stack.
const SPILL_SLOTS: usize = 120;
/// Compiling costs about as much as this much work, in the units of `share`.
const HOT_WORK: usize = if cfg!(test) { 1 } else { 1 << 22 };
/// What interpreting a step costs, besides its elements.
const STEP_WORK: usize = 512;
/// How many bytes ahead a large array is fetched.
const LOOK_AHEAD: usize = 4096;

/// The code of one graph, for the first few forms that it meets.
pub(super) struct Native {
    graph: Graph,
    steps: usize,
    /// The work done without it so far.
    work: AtomicUsize,
    versions: [OnceLock<(Form, Option<Code>)>; 4],
}

struct Graph {
    nodes: Box<[Node]>,
    dtypes: Box<[DType]>,
    inputs: usize,
    outputs: Box<[usize]>,
    /// The size of every element but a bool.
    lane_bytes: usize,
}

/// What code is specialised for, with a bit for each input and then for each output.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Form {
    /// It has an element for each column, and not one for a whole row.
    pub dense: u64,
    /// It is worth fetching ahead.
    pub streams: u64,
    /// Some output has an input's memory, so no element may be computed twice.
    pub overwrites: bool,
}

impl Form {
    fn is_dense(self, entry: usize) -> bool {
        self.dense >> entry & 1 == 1
    }

    /// Whether a node is an output that has an element for each column.
    fn stores_row(self, graph: &Graph, node: usize) -> bool {
        let output = graph.outputs.iter().position(|&output| output == node);
        output.is_some_and(|output| self.is_dense(graph.inputs + output))
    }
}

impl Native {
    /// `None` if the graph is sure never to be compiled. No step may fail, and each output is a
    /// step's result of its own.
    pub fn new(
        nodes: &[Node],
        dtypes: &[DType],
        inputs: usize,
        outputs: &[usize],
        steps: usize,
    ) -> Option<Box<Self>> {
        let lane_bytes = dtypes.iter().map(|dtype| dtype.size()).max()?;
        let suits = |(node, &dtype): (&Node, &DType)| match (node, dtype) {
            (Node::RowReduce(..), _) => dtype == DType::Float32,
            (_, DType::Bool) => true,
            (_, DType::Int32 | DType::Int64 | DType::Float32 | DType::Float64) => {
                dtype.size() == lane_bytes
            }
        };
        let is_wanted = steps > 1 && lane_bytes > 1 && inputs + outputs.len() <= MOST_ENTRIES;
        let is_allowed = Policy::chosen() != Policy::Never && Isa::current().has_avx2();
        (is_allowed && is_wanted && nodes.iter().zip(dtypes).all(suits)).then(|| {
            let graph = Graph {
                nodes: nodes.into(),
                dtypes: dtypes.into(),
                inputs,
                outputs: outputs.into(),
                lane_bytes,
            };
            Box::new(Self { graph, steps, work: AtomicUsize::new(0), versions: Default::default() })
        })
    }

    /// Whether the reductions of rows this long meet their elements in an order that code has.
    pub fn can_fold(columns: usize) -> bool {
        (columns - 1) % ROW_LEAF + 1 >= LONG
    }

    /// The code for a call that would otherwise cost `work`, if there is any by now.
    #[inline]
    pub fn code(&self, form: Form, work: usize) -> Option<&Code> {
        match self.versions[0].get() {
            // Lets the linker drop the compiler.
            _ if !cfg!(feature = "jit") => None,
            Some((own, code)) if *own == form => code.as_ref(),
            _ => self.other_code(form, work),
        }
    }

    #[cfg(test)]
    pub fn has_code(&self) -> bool {
        matches!(self.versions[0].get(), Some((_, Some(_))))
    }

    #[inline(never)]
    fn other_code(&self, form: Form, work: usize) -> Option<&Code> {
        let done = self.work.load(Relaxed).saturating_add(work + self.steps * STEP_WORK);
        if done < HOT_WORK && Policy::chosen() != Policy::Always {
            self.work.store(done, Relaxed);
            return None;
        }
        let compile = || (form, Code::compile(&self.graph, form));
        let mut versions = self.versions.iter().map(|version| version.get_or_init(compile));
        versions.find(|(own, _)| *own == form)?.1.as_ref()
    }
}

pub(super) struct Code {
    /// The constants, and then the functions.
    memory: Mmap,
    functions: Box<[Function]>,
    /// The inputs and outputs.
    operands: usize,
    pub temporaries: usize,
    entries: usize,
    /// The bytes from one column to the next, for each entry that is not a reduction's.
    widths: Box<[usize]>,
    lane_bytes: usize,
}

struct Function {
    offset: usize,
    folds: Box<[(Folder, usize)]>,
}

/// The addresses of the inputs and then the outputs, with room after them.
type Table = [MaybeUninit<*mut u8>; MOST_ENTRIES];

#[repr(align(32))]
struct SpillArea(MaybeUninit<[[u8; x86::VECTOR_BYTES]; SPILL_SLOTS]>);

impl Code {
    fn compile(graph: &Graph, form: Form) -> Option<Self> {
        let cut = Cut::new(graph, form).filter(|cut| cut.entries <= MOST_ENTRIES)?;
        let phases: Vec<_> = (0..cut.phases).map(|at| cut.phase(at)).collect::<Option<_>>()?;
        let operands = graph.inputs + graph.outputs.len();
        // The longest phase hides the wait for the memory of all.
        let length =
            |&at: &usize| (!phases[at].turn.is_empty(), phases[at].trace.instrs.borrow().len());
        let longest = (0..phases.len()).max_by_key(length)?;
        let ahead: Vec<_> = (0..operands)
            .filter(|entry| form.streams >> entry & 1 == 1)
            .map(|entry| {
                let comes_later = entry >= graph.inputs && longest + 1 < phases.len();
                Ahead { entry, distance: if comes_later { 0 } else { LOOK_AHEAD } }
            })
            .collect();

        let mut module = Module::default();
        let define = |(at, phase): (usize, &phases::Phase)| Function {
            offset: module.define(
                phase,
                if at == longest { &ahead } else { &[] },
                !form.overwrites,
            ),
            folds: phase
                .folds
                .iter()
                .map(|&(op, entry)| (Folder::new(op, DType::Float32), entry))
                .collect(),
        };
        let mut functions: Box<[_]> = phases.iter().enumerate().map(define).collect();
        let mut bytes: Vec<_> = module.constants.into_iter().flatten().collect();
        functions.iter_mut().for_each(|function| function.offset += bytes.len());
        bytes.append(&mut module.code.bytes);
        let mut memory =
            MmapMut::map_anon(bytes.len()).ok().filter(|_| module.room <= SPILL_SLOTS)?;
        memory.copy_from_slice(&bytes);

        let input = |input| graph.nodes.iter().position(|&node| node == Node::Input(input));
        let nodes = (0..graph.inputs).map(input).chain(graph.outputs.iter().copied().map(Some));
        let width = |(entry, node): (usize, Option<usize>)| {
            node.filter(|_| form.is_dense(entry)).map_or(0, |node| graph.dtypes[node].size())
        };
        let (Cut { temporaries, entries, .. }, lane_bytes) = (cut, graph.lane_bytes);
        let widths = nodes.enumerate().map(width).chain(vec![lane_bytes; temporaries]).collect();
        let memory = memory.make_exec().ok()?;
        Some(Self { memory, functions, operands, temporaries, entries, widths, lane_bytes })
    }

    /// Does rows and columns of these `sizes` from the `addresses` of the inputs and then the outputs, moving each on by
    /// its stride, in bytes, after each row.
    ///
    /// # Safety
    /// They must address such rows in the code's form, and `spare` a row for each temporary.
    /// If there are reductions, the rows must fit a pass, and [`Native::can_fold`] must hold.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        addresses: impl Iterator<Item = *mut u8>,
        strides: &[isize],
        sizes: [usize; 2],
        spare: *mut u8,
    ) {
        let mut table = [MaybeUninit::uninit(); MOST_ENTRIES];
        table.iter_mut().zip(addresses).for_each(|(entry, address)| _ = entry.write(address));
        // SAFETY: the caller's promise.
        unsafe { self.run_rows(&mut table, strides, sizes, spare) }
    }

    #[inline]
    unsafe fn run_rows(
        &self,
        table: &mut Table,
        strides: &[isize],
        [rows, columns]: [usize; 2],
        spare: *mut u8,
    ) {
        let mut results = MaybeUninit::<[f32; MOST_ENTRIES]>::uninit();
        for (number, entry) in table[self.operands..self.entries].iter_mut().enumerate() {
            entry.write(match number < self.temporaries {
                true => spare.wrapping_add(number * columns * self.lane_bytes),
                false => results.as_mut_ptr().cast::<f32>().wrapping_add(number).cast(),
            });
        }
        // SAFETY: the caller has written the other entries, and vouches for what they address.
        unsafe {
            let table = table[..self.entries].assume_init_mut();
            for row in 1..=rows {
                for function in &self.functions {
                    if columns <= ROW_LEAF || function.folds.is_empty() {
                        self.call(function, table, columns);
                    } else {
                        self.call_by_leaves(function, table, columns);
                    }
                }
                if row < rows {
                    table
                        .iter_mut()
                        .zip(strides)
                        .for_each(|(at, &by)| *at = at.wrapping_offset(by));
                }
            }
        }
    }

    /// Joins the leaves of long rows as `reduce::fold` does.
    #[inline(never)]
    unsafe fn call_by_leaves(&self, function: &Function, table: &[*mut u8], columns: usize) {
        let mut leaves = [[0f32; MOST_LEAVES]; phases::MOST_FOLDS];
        let (count, mut moved) = (columns.div_ceil(ROW_LEAF), [std::ptr::null_mut(); MOST_ENTRIES]);
        moved[..table.len()].copy_from_slice(table);
        // SAFETY: each leaf is within the row, and each result has a place.
        unsafe {
            for leaf in 0..count {
                for (&(_, entry), leaves) in function.folds.iter().zip(&mut leaves) {
                    moved[entry] = (&raw mut leaves[leaf]).cast();
                }
                self.call(function, &moved, ROW_LEAF.min(columns - leaf * ROW_LEAF));
                for (at, width) in moved.iter_mut().zip(&self.widths) {
                    *at = at.wrapping_add(ROW_LEAF * width);
                }
            }
            for (&(folder, entry), leaves) in function.folds.iter().zip(&leaves) {
                folder.pairwise(table[entry], leaves.as_ptr().cast(), count, 2);
            }
        }
    }

    #[inline(always)]
    unsafe fn call(&self, function: &Function, table: &[*mut u8], count: usize) {
        #[cfg(target_arch = "x86_64")]
        type Entry = unsafe extern "sysv64" fn(*const *mut u8, usize, *const u8, *mut u8);
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = unsafe fn(*const *mut u8, usize, *const u8, *mut u8);
        let (start, mut room) = (self.memory.as_ptr(), SpillArea(MaybeUninit::uninit()));
        // SAFETY: code is made only where there is AVX2, and takes its arguments as `x86::Word` says.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(start.add(function.offset));
            entry(table.as_ptr(), count, start, room.0.as_mut_ptr().cast());
        }
    }
}
