//! What a scalar function means, said as plainly as possible.

use netc_kernels::math::Real;
use netc_kernels::{Bits, DType, scalar};

use super::world::{read, write};
use crate::ir::{Block, Function, Instr, Op, Value};
use crate::{Failed, Host};

pub(super) fn run(f: &Function, host: &mut dyn Host, words: &mut [u64]) -> Result<(), Failed> {
    let values = (0..f.values.len() as u32).map(|at| f.bits(Value(at)).unwrap_or(0)).collect();
    let results = Walk { f, host, values, scratch: Vec::new() }.block(&f.body, words)?;
    words[..results.len()].copy_from_slice(&results);
    Ok(())
}

struct Walk<'w> {
    f: &'w Function,
    host: &'w mut dyn Host,
    values: Vec<Bits>,
    scratch: Vec<Vec<u64>>,
}

type Words = smallvec::SmallVec<[Bits; 8]>;

impl Walk<'_> {
    fn get(&self, values: &[Value]) -> Words {
        values.iter().map(|value| self.values[value.index()]).collect()
    }

    fn set(&mut self, values: &[Value], words: &[Bits]) {
        values.iter().zip(words).for_each(|(value, &word)| self.values[value.index()] = word);
    }

    fn block(&mut self, block: &Block, args: &[Bits]) -> Result<Words, Failed> {
        self.set(&block.params, args);
        for instr in &block.instrs {
            let outs = self.instr(instr)?;
            self.set(&instr.outs, &outs);
        }
        Ok(self.get(&block.results))
    }

    fn instr(&mut self, instr: &Instr) -> Result<Words, Failed> {
        let mut args = self.get(&instr.args);
        let dtype = instr.args.first().map_or(DType::Int64, |&arg| self.f.dtype(arg));
        let offset = || {
            let axes = args[1..instr.address().len()].chunks(2);
            axes.map(|axis| axis[0] as usize * axis[1] as usize).sum()
        };
        let out = match instr.op {
            Op::Unary(op) => scalar::unary(op, dtype)(args[0]),
            Op::Binary(op) => scalar::binary(op, dtype)(args[0], args[1]),
            Op::Cast(to) => scalar::cast(dtype, to)(args[0]),
            Op::Lesser | Op::Greater => {
                scalar::pick(instr.op == Op::Greater, dtype)(args[0], args[1])
            }
            Op::Select => args[if args[0] != 0 { 1 } else { 2 }],
            Op::Fma if dtype.size() == 4 => {
                let [a, b, c] = [0, 1, 2].map(|at| f32::from_bits(args[at] as u32));
                a.fma(b, c).to_bits().into()
            }
            Op::Fma => {
                let [a, b, c] = [0, 1, 2].map(|at| f64::from_bits(args[at]));
                a.fma(b, c).to_bits()
            }
            Op::Scratch(bytes) => {
                let memory = self.scratch.push_mut(vec![0; bytes.div_ceil(8) as usize]);
                memory.as_mut_ptr().expose_provenance() as u64
            }
            // SAFETY: a draft stays within its buffers.
            Op::Load(access) => unsafe { read(args[0], access.ty.dtype, offset()) },
            Op::Store(access) => {
                // SAFETY: as for a load.
                unsafe { write(args[0], access.ty.dtype, offset(), args[args.len() - 1]) };
                0
            }
            Op::Position(callee) => match (args[0] as i64, args[1] as i64) {
                (index, size) if (-size..size).contains(&index) => index.rem_euclid(size) as Bits,
                _ => return Err(self.host.call(callee, &mut args).unwrap_err()),
            },
            Op::Check { .. } if args[0] != 0 => 0,
            Op::Check { callee, .. } => {
                return Err(self.host.call(callee, &mut args[1..]).unwrap_err());
            }
            Op::Call(call) => return self.host.call(call.callee, &mut args).map(|()| args),
            Op::If { .. } => return self.block(&instr.blocks[usize::from(args[0] == 0)], &[]),
            Op::Loop(_) => {
                // The condition gives its place to the counter, and takes it back.
                let mut state = Words::from_slice(&args[2..]);
                for counter in args[0] as i64..args[1] as i64 {
                    if std::mem::replace(&mut state[0], counter as Bits) == 0 {
                        break;
                    }
                    state = self.block(&instr.blocks[0], &state)?;
                }
                return Ok(state[1..].into());
            }
            op => unreachable!("only passes make {op}"),
        };
        Ok([out][..].into())
    }
}
