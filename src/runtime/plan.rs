//! A graph that is ready to run.

use super::host;
use super::lower::{Lowered, lower};
use super::plain;
use super::schedule::Schedule;
use super::services::{Effects, Memo, Output, Ran, Services};
use super::tune::tune;
use super::weights::Constants;
use crate::ir::transform::Thrift;
use crate::ir::{Builder, Built, Optimized, Problem, ProblemKind, Site};
use crate::kernels::{Array, Fault};
use crate::loops::{self, Executable, Program, Remark, Target};

/// A larger graph takes the plain path, since making code for it would take seconds.
const MAX_LOWERED: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way {
    Plain,
    /// With `is_profiled`, the code says where it is.
    Loops {
        target: Target,
        is_profiled: bool,
    },
}

pub(crate) struct Plan {
    code: Code,
    constants: Vec<Array<'static>>,
    pub(super) sites: Vec<Site>,
    pub(super) remarks: Vec<Remark>,
    /// What it does to shorten its tapes, and what another plan could do.
    pub(super) thrift: Thrift,
    pub(super) leaner: Option<Thrift>,
}

enum Code {
    Plain(plain::Code),
    Loops(host::Code),
}

/// What one session keeps for a plan from run to run.
#[derive(Default)]
pub(super) struct Frame {
    pub memo: Memo,
    host: host::Frame,
}

fn stopped(fault: Fault) -> Problem {
    Problem::caused(ProblemKind::Limit, fault.into_cause())
}

/// The program of the loop IR, with the rest of what lowering gives.
fn to_loops(
    b: &mut Builder,
    body: Optimized,
    constants: Constants,
    target: Target,
    is_profiled: bool,
) -> Built<(Program, Lowered)> {
    let body = tune(b, body)?.into_block();
    let schedule = Schedule::new(b, body);
    b.heed()?;
    let mut lowered = lower(b, &schedule, constants, is_profiled);
    let program =
        loops::optimize(std::mem::take(&mut lowered.entry), target, is_profiled, b.stop())
            .map_err(stopped)?;
    Ok((program, lowered))
}

pub(crate) fn loops_text(b: &mut Builder, body: Optimized, target: Target) -> Built<String> {
    to_loops(b, body, Constants::default(), target, false).map(|(program, _)| program.to_string())
}

impl Plan {
    /// It shares the constants of `earlier` plans where they are equal.
    pub fn new<'p>(
        b: &mut Builder,
        body: Optimized,
        way: Way,
        earlier: impl Iterator<Item = &'p Self>,
    ) -> Built<Self> {
        let (mut constants, mut size) =
            (Constants::after(earlier.flat_map(|plan| &plan.constants)), 0);
        body.walk(&mut |_| size += 1);
        let (code, constants, remarks) = match way {
            Way::Loops { target, is_profiled } if size <= MAX_LOWERED => {
                let (mut program, Lowered { callees, constants, params, .. }) =
                    to_loops(b, body, constants, target, is_profiled)?;
                let remarks =
                    if is_profiled { std::mem::take(&mut program.remarks) } else { Vec::new() };
                (
                    Code::Loops(host::Code {
                        executable: Executable::new(program),
                        callees,
                        params,
                    }),
                    constants,
                    remarks,
                )
            }
            _ => {
                let code = plain::Code::new(b, &body, &mut constants).map_err(stopped)?;
                (Code::Plain(code), constants.own.into_values().collect(), Vec::new())
            }
        };
        let (thrift, leaner) = (b.thrift(), b.thrift().next(b.taped_depth));
        Ok(Self { code, constants, sites: b.sites.clone(), remarks, thrift, leaner })
    }

    /// The parameters are `inputs` and then `sizes`. Appends the results. After an error the frame is of no more use.
    #[inline]
    pub(super) fn run(
        &self,
        Frame { memo, host }: &mut Frame,
        (services, effects): (&Services, &mut Effects),
        given: (&[Array], &[i64]),
        results: &mut Vec<Output>,
    ) -> Ran<()> {
        let tables = (&self.constants[..], &self.sites[..]);
        services.stop.heed().map_err(|fault| Box::new(self.sites[0].report(fault)))?;
        match &self.code {
            Code::Plain(code) => code.run(tables, (services, effects, memo), given, results),
            Code::Loops(code) => {
                code.run(tables, (services, effects, memo), given, (host, results))
            }
        }?;
        services.settings.max_memory.into_iter().for_each(|limit| memo.lists.shed(limit));
        Ok(())
    }
}
