//! Whether two blobs of a function can be one blob without changing a value.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Script;
use super::function::{Blob, Blobs, Control, Function, FunctionId, Sharing, Step};
use crate::diagnostic::recurse;
use crate::syntax::tree::Name;

/// What becomes of `victims` if they share their storage with `writers`?
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    function: FunctionId,
    writers: Blobs,
    victims: Blobs,
    overwritten_at_start: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flow {
    /// On some path a victim is read while it holds a writer's value.
    pub misread: bool,
    /// On some path a victim holds a writer's value now.
    overwritten: bool,
}

pub(super) struct Analysis<'a> {
    functions: &'a IndexMap<Name, Function, FxBuildHasher>,
    answers: &'a mut FxHashMap<Question, Flow>,
    /// For the question at hand, where each loop or branch ends from each start. Without it, every
    /// level of loops would double the walk.
    ends: FxHashMap<(*const Step, bool), Flow>,
}

impl<'a> Analysis<'a> {
    pub fn new(script: &'a mut Script) -> Self {
        Self {
            functions: &script.functions,
            answers: &mut script.flows,
            ends: FxHashMap::default(),
        }
    }

    pub fn flow(&mut self, function: FunctionId, writers: &[Blob], victims: &[Blob]) -> Flow {
        self.answer(Question {
            function,
            writers: writers.into(),
            victims: victims.into(),
            overwritten_at_start: false,
        })
    }

    /// Whether the value that `blob` has before the call can be read in it or be left by it.
    pub fn reads_or_keeps(&mut self, function: FunctionId, blob: Blob) -> bool {
        let flow = self.answer(Question {
            function,
            writers: Blobs::new(),
            victims: [blob][..].into(),
            overwritten_at_start: true,
        });
        flow.misread || flow.overwritten
    }

    /// Whether `local` must be kept apart from some parameters and results.
    pub fn interfere(&mut self, function: FunctionId, local: Blob, ports: &[Blob]) -> bool {
        let mut shared = self.functions[function.0].shared.iter();
        let outlives = shared.any(|(blob, sharing)| {
            ports.contains(blob) && matches!(sharing, Sharing::Result { .. })
        });
        let flow = self.flow(function, &[local], ports);
        flow.misread
            || (flow.overwritten && outlives)
            || self.flow(function, ports, &[local]).misread
    }

    fn answer(&mut self, question: Question) -> Flow {
        if let Some(&flow) = self.answers.get(&question) {
            return flow;
        }
        let start = Flow { misread: false, overwritten: question.overwritten_at_start };
        let outer = std::mem::take(&mut self.ends);
        let flow = self.walk(&self.functions[question.function.0].body, &question, start);
        self.ends = outer;
        self.answers.insert(question, flow);
        flow
    }

    fn walk(&mut self, steps: &[Step], question: &Question, mut flow: Flow) -> Flow {
        let among = |blobs: &[Blob], set: &[Blob]| blobs.iter().any(|blob| set.contains(blob));
        for step in steps {
            match step {
                Step::Op(op) => {
                    flow.misread |= flow.overwritten && among(op.inputs(), &question.victims);
                    if let Some((control, nets)) = op.nets() {
                        let key = (std::ptr::from_ref(step), flow.overwritten);
                        let end = self.ends.get(&key).copied().unwrap_or_else(|| {
                            let start = Flow { misread: false, ..flow };
                            recurse(|| self.walk_nets(control, &nets, question, start))
                        });
                        self.ends.insert(key, end);
                        flow = Flow { misread: flow.misread || end.misread, ..end };
                    } else if among(op.outputs(), &question.writers) {
                        flow.overwritten = true;
                    } else if among(op.outputs(), &question.victims) {
                        flow.overwritten = false;
                    }
                }
                Step::Call(call) => {
                    let inside = |set: &[Blob]| -> Blobs {
                        call.bindings
                            .iter()
                            .filter(|(_, outer)| set.contains(outer))
                            .map(|binding| binding.0)
                            .collect()
                    };
                    let (writers, victims) = (inside(&question.writers), inside(&question.victims));
                    if !writers.is_empty() || !victims.is_empty() {
                        let question = Question {
                            function: call.callee,
                            writers,
                            victims,
                            overwritten_at_start: flow.overwritten,
                        };
                        let inner = recurse(|| self.answer(question));
                        flow = Flow { misread: flow.misread || inner.misread, ..inner };
                    }
                }
            }
        }
        flow
    }

    fn walk_nets(
        &mut self,
        control: Control,
        nets: &[&[Step]],
        question: &Question,
        start: Flow,
    ) -> Flow {
        let mut end = if control == Control::Either { Flow::default() } else { start };
        for net in nets {
            let flow = self.walk(net, question, start);
            end = Flow {
                misread: end.misread || flow.misread,
                overwritten: end.overwritten || flow.overwritten,
            };
        }
        // The next trip starts from where this one ended.
        if control == Control::Repeat && end.overwritten && !start.overwritten {
            return self.walk_nets(control, nets, question, end);
        }
        end
    }
}
