//! Refuses a write that is lost here and that Python would show: one in a call that is a statement,
//! or one to a loop's variable that reaches nothing.
//!
//! From each such write, a search goes back through the [record](super::sharing) to the values that
//! Python would have changed with it, and from each of those on to a read. Often only types tell, as
//! `n += 1` changes an array in place but not a number. So the entry is lowered again, with a
//! `Shares` for each such question and a `Refuse` at the write, and the specialiser has the last word.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Arg, Blob, Op, Role};
use super::lowerer::Lowerer;
use super::part::{Part, overlap};
use super::sharing::{Binding, Event, Holder, Point, Share, Sharing, Write};
use super::value::Value;
use crate::diagnostic::{Diagnostic, Origin, SourceMap, Span, recurse};
use crate::syntax::spelling;
use crate::syntax::tree::Name;

/// The most events that the searches visit in all.
const MAX_VISITS: usize = 5_000_000;
/// Ends the search round a loop such as `x = x[1:]`.
const MAX_DEPTH: usize = 4;
/// The most reports that one write can get, of which the first that holds is shown.
const MAX_LOSSES: usize = 8;

/// Something that only the specialiser knows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    /// Whether a write to the result of this subscript, or else inside one of its items, is shared.
    Subscript(Origin, bool),
    /// Whether the value that is bound or updated there is one that `+=` changes in place.
    InPlace(Point),
}

struct Loss {
    /// It is one if they all hold.
    questions: Vec<Question>,
    message: String,
    help: String,
}

/// What is added to the net when it is lowered again.
#[derive(Default)]
pub(super) struct Checks {
    losses: FxHashMap<Point, Vec<Loss>>,
    /// The blob for each answer, once the lowering has begun.
    answers: IndexMap<Question, Option<Blob>>,
}

impl Checks {
    pub fn find(
        record: &Sharing,
        sources: &SourceMap,
        warnings: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let (mut search, mut checks) = (Search::new(record, sources), Self::default());
        let (mut met, mut warned, mut writes) =
            (FxHashSet::default(), FxHashSet::default(), Vec::new());
        for (point, event) in record.events.iter().enumerate() {
            let Event::Write(write) = event else { continue };
            let site = write.statement.or(write.call).map(|call| call.span);
            writes.push((!met.insert((write.span, site)), point, write));
        }
        // The trips of an unrolled loop must not use up the time of other writes.
        writes.sort_by_key(|(is_repeat, ..)| *is_repeat);
        let mut unchecked = writes.last().filter(|_| record.is_full()).map(|it| it.2.span);
        for (is_repeat, point, write) in writes {
            let losses = search.losses(point, write, write.statement);
            if let Some(call) = write.call.filter(|_| !is_repeat && write.statement.is_none()) {
                // The callee may have been written for copies, so this is no error.
                let is_likely =
                    |it: &Loss| it.questions.iter().all(|it| matches!(it, Question::InPlace(_)));
                let loss = search.losses(point, write, Some(call)).into_iter().find(is_likely);
                if let Some(loss) = loss.filter(|_| losses.is_empty() && warned.insert(call.span)) {
                    let warning = Diagnostic::warning(loss.message).at(write.span);
                    let help =
                        "return the new value too, or else change a `.copy()` of the parameter";
                    warnings.push(warning.related(call.span, "in this call").help(help));
                }
            }
            unchecked = unchecked.or((search.visits > MAX_VISITS).then_some(write.span));
            let questions = losses.iter().flat_map(|loss| &loss.questions);
            checks.answers.extend(questions.map(|question| (*question, None)));
            checks.losses.extend((!losses.is_empty()).then_some((point, losses)));
        }
        warnings.extend(unchecked.map(|span| {
            Diagnostic::warning("the program is too large to check all of it for lost writes")
                .at(span)
                .label("the check stopped here")
                .note("a change to a parameter or a loop's variable reaches no other variable")
        }));
        (!checks.is_empty()).then_some(checks)
    }

    pub fn is_empty(&self) -> bool {
        self.losses.is_empty()
    }

    pub fn probe_at(&self, point: Point) -> Option<Blob> {
        *self.answers.get(&Question::InPlace(point))?
    }
}

impl Lowerer<'_> {
    /// Every answer is no on a path that does not ask.
    pub fn start_checks(&mut self, span: Span) {
        for answer in self.sharing.checks.answers.values_mut() {
            let blob = *answer.insert(self.code.blob(Role::Temporary { pinned: true }));
            self.code.preamble.push(Op::flag(blob, false, span.into()));
        }
    }

    /// Asks about the subscript at `span`, if its answer is needed.
    pub fn probe_subscript(&mut self, base: &Value, items: &[Value], span: Span) {
        for is_deep in [false, true].into_iter().filter(|_| base.is_data()) {
            let question = Question::Subscript(self.origin(span), is_deep);
            if let Some(&Some(answer)) = self.sharing.checks.answers.get(&question) {
                let inputs = self.operands(&[std::slice::from_ref(base), items].concat(), span);
                let op = self.op("Shares", &inputs, &[answer], span);
                self.emit(if is_deep { op.with("items", Arg::Int(1)) } else { op });
            }
        }
    }

    pub fn refuse_losses(&mut self, write: Point, span: Span) {
        for loss in self.sharing.checks.losses.remove(&write).unwrap_or_default() {
            let answers = loss.questions.iter().filter_map(|it| self.sharing.checks.answers[it]);
            self.refuse_if(&Vec::from_iter(answers), &loss.message, &loss.help, span);
        }
    }

    /// A compile error, if the types make all of `conditions` true.
    pub fn refuse_if(&mut self, conditions: &[Blob], message: &str, help: &str, span: Span) {
        let op = self.op("Refuse", conditions, &[], span).with("message", Arg::Str(message.into()));
        self.emit(op.with("help", Arg::Str(help.into())));
    }
}

/// A value that Python would change along with the written one.
#[derive(Clone)]
struct Alias<'a> {
    holder: Holder,
    /// Where in it the write lands.
    path: Vec<Part>,
    /// An `op=` is on the way, which must have been in place.
    is_updated: bool,
    questions: Vec<Question>,
    /// The outermost call that took a copy, and the outermost loop with what it goes over.
    call: Option<&'a Binding>,
    looped: Option<&'a Name>,
    iterable: Option<Span>,
    /// Whether the loop is outside the call.
    is_loop_outside: bool,
    /// Whether the written variable is a loop's own, once that is known.
    starts_at_a_loop: Option<bool>,
}

struct Search<'a> {
    record: &'a Sharing,
    sources: &'a SourceMap,
    before: Vec<Vec<Point>>,
    after: Vec<Vec<Point>>,
    /// The assignments whose value has something of each holder's.
    takers: FxHashMap<Holder, Vec<Point>>,
    visits: usize,
}

impl<'a> Search<'a> {
    fn new(record: &'a Sharing, sources: &'a SourceMap) -> Self {
        let [mut before, mut after] = [(); 2].map(|()| vec![Vec::new(); record.events.len()]);
        for &(from, to) in &record.edges {
            before[to].push(from);
            after[from].push(to);
        }
        let mut takers = FxHashMap::<_, Vec<_>>::default();
        for (at, event) in record.events.iter().enumerate() {
            if let Event::Bind { share, binding: Binding::Assigned, .. } = event {
                each_holder(share, &mut |holder| takers.entry(holder).or_default().push(at));
            }
        }
        Self { record, sources, before, after, takers, visits: 0 }
    }

    fn has_time(&mut self) -> bool {
        self.visits += 1;
        self.visits <= MAX_VISITS
    }

    /// What is read after `call`, or after a write to a loop's variable, and lacks the change.
    fn losses(&mut self, point: Point, write: &Write, call: Option<Origin>) -> Vec<Loss> {
        let end = call.and_then(|call| self.record.ends.get(&call).copied());
        if end.is_none() && !write.is_idle {
            return Vec::new();
        }
        let (mut losses, mut seen) = (Vec::<Loss>::new(), FxHashSet::default());
        let mut pending = Vec::from_iter(written(point, write).map(|alias| (point, alias)));
        while let Some((from, alias)) = pending.pop() {
            for (at, source) in self.sources_of(from, alias) {
                let is_to_a_loop = write.is_idle && source.starts_at_a_loop == Some(true);
                let depth = source.path.len().min(MAX_DEPTH);
                let key = (at, source.holder, depth, source.questions.is_empty(), is_to_a_loop);
                let end = if is_to_a_loop { Some(point) } else { end };
                let Some(end) = end.filter(|_| seen.insert(key)) else { continue };
                let points = [at, point, end];
                let is_own = matches!(&self.record.events[at], Event::Bind { holder, .. } if *holder == source.holder);
                let reader = if is_own { None } else { self.reader(&source, points, write) };
                let Some(reader) = reader.or_else(|| self.reader_of_copy(&source, points, write))
                else {
                    pending.push((at, source));
                    continue;
                };
                losses.extend(self.explain(&source, reader));
                if source.questions.is_empty() || losses.len() >= MAX_LOSSES {
                    return losses;
                }
            }
        }
        losses
    }

    /// What `alias`, as it is at `from`, was made of, and where.
    fn sources_of(&mut self, from: Point, alias: Alias<'a>) -> Vec<(Point, Alias<'a>)> {
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        let (mut pending, mut bindings, mut is_updated) =
            (vec![from], Vec::new(), alias.is_updated);
        while let Some(next) = pending.pop().filter(|_| self.has_time()) {
            for &at in self.before[next].iter().filter(|at| seen.insert(**at)) {
                match &self.record.events[at] {
                    Event::Bind { holder, share, binding } if *holder == alias.holder => {
                        bindings.push((at, share, binding));
                    }
                    Event::Write(write) if Holder::Variable(write.variable) == alias.holder => {
                        let depth = write.path.len();
                        let is_inside =
                            depth < alias.path.len() && overlap(&write.path, &alias.path);
                        if is_inside {
                            let stored =
                                Alias { path: alias.path[depth..].into(), ..alias.clone() };
                            resolve(&write.stored, stored, &mut |it| found.push((at, it)));
                        }
                        is_updated |= write.is_update && depth == 0;
                        let keeps = write.is_update || write.path.last() == Some(&Part::Length);
                        pending.extend((keeps || !is_inside).then_some(at));
                    }
                    _ => pending.push(at),
                }
            }
        }
        for (at, share, binding) in bindings {
            let mut alias = Alias { is_updated: false, ..alias.clone() };
            alias.questions.extend(is_updated.then_some(Question::InPlace(at)));
            alias.starts_at_a_loop.get_or_insert(matches!(binding, Binding::Looped { .. }));
            match binding {
                Binding::Assigned => {}
                Binding::Looped { name } => {
                    (alias.looped, alias.is_loop_outside) = (Some(name), true)
                }
                _ => (alias.call, alias.is_loop_outside) = (Some(binding), false),
            }
            resolve(share, alias, &mut |it| found.push((at, it)));
        }
        found
    }

    /// The name by which `alias` is read after `end`, if it is still the value that it was at `start`.
    fn reader(
        &mut self,
        alias: &Alias,
        [start, point, end]: [Point; 3],
        write: &Write,
    ) -> Option<&'a Name> {
        // A global may have been given the change by the call itself.
        let is_replaced = |at: Point, event: &Event| match event {
            Event::Bind { holder, .. } => *holder == alias.holder,
            Event::Write(other) => {
                Holder::Variable(other.variable) == alias.holder && (point..end).contains(&at)
            }
            _ => false,
        };
        self.first_after(start, &is_replaced, &|at, _| at == end)?;
        // On its next trip, `f(x[i])` may well take another item.
        let moves_on = alias.path.contains(&Part::Item);
        let is_read = |_, event: &Event| {
            matches!(event, Event::Read { holder, path, statement, .. } if *holder == alias.holder
                && overlap(&alias.path, path)
                && !(moves_on && statement.is_some() && *statement == write.statement))
        };
        match self.first_after(end, &is_replaced, &is_read)? {
            Event::Read { name, .. } => Some(name),
            _ => None,
        }
    }

    /// The same for a variable that was given the value before `start`, as by `y = x` or `ys = [x]`.
    fn reader_of_copy(
        &mut self,
        alias: &Alias<'a>,
        [start, point, end]: [Point; 3],
        write: &Write,
    ) -> Option<&'a Name> {
        if alias.call.is_none() && alias.looped.is_none() {
            return None;
        }
        let (mut pending, mut seen) = (vec![(None, alias.clone())], FxHashSet::default());
        while let Some((made, alias)) = pending.pop() {
            let rebinds = |_, event: &Event| matches!(event, Event::Bind { holder, .. } if *holder == alias.holder);
            for at in self.takers.get(&alias.holder).cloned().unwrap_or_default() {
                let Event::Bind { holder, share, .. } = &self.record.events[at] else { continue };
                let (from, to) = made.map_or((at, start), |made| (made, at));
                if !self.has_time() || at >= start || from > to || seen.contains(&at) {
                    continue;
                }
                let Some(path) = carried(share, &alias) else { continue };
                if self.first_after(from, &rebinds, &|at, _| at == to).is_none() {
                    continue;
                }
                seen.insert(at);
                let copy = Alias { holder: *holder, path, ..alias.clone() };
                if matches!(holder, Holder::Variable(_))
                    && let Some(name) = self.reader(&copy, [at, point, end], write)
                {
                    return Some(name);
                }
                pending.push((Some(at), copy));
            }
        }
        None
    }

    fn first_after(
        &mut self,
        start: Point,
        stops: &dyn Fn(Point, &Event) -> bool,
        is_wanted: &dyn Fn(Point, &Event) -> bool,
    ) -> Option<&'a Event> {
        let (mut pending, mut seen) = (vec![start], FxHashSet::default());
        while let Some(from) = pending.pop().filter(|_| self.has_time()) {
            for &at in self.after[from].iter().filter(|at| seen.insert(**at)) {
                let event = &self.record.events[at];
                if is_wanted(at, event) {
                    return Some(event);
                }
                pending.extend((!stops(at, event)).then_some(at));
            }
        }
        None
    }

    fn explain(&self, alias: &Alias, reader: &Name) -> Option<Loss> {
        let whole = spelling(reader);
        let text = |span: Span| {
            Some(self.sources.snippet(span)).filter(|it| it.len() <= 40 && !it.contains('\n'))
        };
        let (cause, help) = match (alias.looped.filter(|_| alias.is_loop_outside), alias.call) {
            (Some(item), call) => {
                let item = spelling(item);
                let value = match call {
                    Some(Binding::Passed { callee, .. }) => format!("{}(...)", spelling(callee)),
                    _ => item.into(),
                };
                let help = match alias.iterable.and_then(text).filter(|it| it.starts_with(whole)) {
                    Some(items) => format!(
                        "store it back: `for i, {item} in enumerate({items}):`, and then `{items}[i] = {value}`"
                    ),
                    None => format!("assign the new value to `{whole}` itself"),
                };
                (format!("the loop's variable `{item}` is a copy"), help)
            }
            (_, Some(Binding::Passed { callee, name, argument })) => {
                let (callee, name) = (spelling(callee), spelling(name));
                let usage =
                    match text(*argument).filter(|it| !it.ends_with(')') && !it.ends_with(".T")) {
                        Some(target) => format!("write `{target} = {callee}(...)`"),
                        None => "use its result".into(),
                    };
                let help = format!("end `{callee}` with `return {name}`, and {usage}");
                (format!("`{callee}` is given a copy"), help)
            }
            (_, Some(Binding::Borrowed { callee })) => {
                let callee = spelling(callee);
                let help = match alias.holder {
                    Holder::Constant(_) => format!("add `global {whole}` to `{callee}`"),
                    _ => format!(
                        "end `{callee}` with `return {whole}`, and write `{whole} = {callee}(...)`"
                    ),
                };
                (format!("`{callee}` changes a copy of its own"), help)
            }
            _ => return None,
        };
        let message = format!("this change does not reach `{whole}`, because {cause}");
        Some(Loss { questions: alias.questions.clone(), message, help })
    }
}

/// What `write` changes: `m.w += g` replaces a field of `m`, and may change that field in place.
fn written<'a>(point: Point, write: &Write) -> impl Iterator<Item = Alias<'a>> {
    let whole = Alias {
        holder: Holder::Variable(write.variable),
        path: write.path.clone(),
        is_updated: write.path.is_empty(),
        questions: Vec::new(),
        call: None,
        looped: None,
        iterable: None,
        is_loop_outside: false,
        starts_at_a_loop: None,
    };
    let in_place = write.is_update.then(|| Alias {
        path: [&write.path[..], &[Part::Region]].concat(),
        questions: Vec::from_iter((!whole.is_updated).then_some(Question::InPlace(point))),
        ..whole.clone()
    });
    in_place.into_iter().chain((!write.path.is_empty()).then_some(whole))
}

fn each_holder(share: &Share, found: &mut dyn FnMut(Holder)) {
    recurse(|| match share {
        Share::Whole(holder) => found(*holder),
        Share::Part(whole, ..) => each_holder(whole, found),
        Share::Items(items) => items.iter().for_each(|item| each_holder(item, found)),
        Share::Fields(fields) => fields.iter().for_each(|(_, field)| each_holder(field, found)),
        _ => {}
    });
}

/// Where the write to `alias` lands in a value that shares `share`, if it does whatever the types.
fn carried(share: &Share, alias: &Alias) -> Option<Vec<Part>> {
    let within = |step, item| Some([vec![step], carried(item, alias)?].concat());
    recurse(|| match share {
        Share::Whole(holder) => (*holder == alias.holder).then(|| alias.path.clone()),
        Share::Part(whole, Part::Region, None) => carried(whole, alias).map(|_| vec![Part::Region]),
        Share::Part(whole, part, None) => match &carried(whole, alias)?[..] {
            [first, rest @ ..] if first == part && !rest.is_empty() => Some(rest.into()),
            _ => None,
        },
        Share::Items(items) => {
            (0..).zip(items.iter()).find_map(|(at, it)| within(Part::At(at), it))
        }
        Share::Fields(fields) => {
            fields.iter().find_map(|(name, it)| within(Part::Field(name.clone()), it))
        }
        _ => None,
    })
}

/// Gives `found` each value that is changed by the write to a value which shares `share`.
fn resolve<'a>(share: &Share, mut alias: Alias<'a>, found: &mut dyn FnMut(Alias<'a>)) {
    // The items of a new sequence are shared, but the sequence is not.
    let is_inside_an_item = alias.path.len() > 1;
    recurse(|| match share {
        Share::Whole(holder) => found(Alias { holder: *holder, ..alias }),
        Share::Part(whole, part, subscript) => {
            let question = |subscript| Question::Subscript(subscript, is_inside_an_item);
            alias.questions.extend(subscript.map(question));
            alias.path.insert(0, part.clone());
            resolve(whole, alias, found);
        }
        Share::Item(whole, iterable) => {
            alias.path.insert(0, Part::Item);
            resolve(whole, Alias { iterable: Some(*iterable), ..alias }, found);
        }
        Share::Items(items) if is_inside_an_item => {
            let step = alias.path.remove(0);
            for (at, item) in (0..).zip(items.iter()) {
                if !matches!(step, Part::At(other) if other != at) {
                    resolve(item, alias.clone(), found);
                }
            }
        }
        Share::Fields(fields) if is_inside_an_item => {
            let step = alias.path.remove(0);
            for (name, field) in fields.iter() {
                if !matches!(&step, Part::Field(other) if other != name) {
                    resolve(field, alias.clone(), found);
                }
            }
        }
        Share::Either(both) => both.iter().for_each(|it| resolve(it, alias.clone(), found)),
        Share::Each(item) if is_inside_an_item => {
            alias.path.remove(0);
            resolve(item, alias, found);
        }
        _ => {}
    });
}
