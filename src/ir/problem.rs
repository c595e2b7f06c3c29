//! Why an instruction cannot be built.

use super::{SiteId, Value};
use crate::diagnostic::{Diagnostic, ErrorKind};
use crate::kernels::{Cause, Fault};

pub(crate) type Built<T> = Result<T, Problem>;

/// How sure it is that the program is wrong, which decides whether checking reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProblemKind {
    /// Wrong whatever the inputs are.
    Misuse,
    /// Wrong for these dtypes and shapes.
    Type,
    /// An index out of range, which is harmless in a loop that never runs.
    Index,
    /// A wrong value, which a condition may be guarding.
    Value,
    /// Needs a size that is not a constant.
    NeedsSizes,
    /// Past one of netc's limits. Ends the whole specialisation.
    Limit,
}

#[derive(Clone, Debug)]
pub(crate) struct Problem(Box<Details>);

#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub kind: ProblemKind,
    pub message: String,
    pub help: Option<String>,
    /// What the message words, if a run could meet it too.
    pub cause: Option<Cause>,
    /// Two tensors, and the axis of each on which they disagree.
    pub clash: Option<[(Value, usize); 2]>,
    /// The parameter that is at fault, and what the message asks of it.
    pub demand: Option<(&'static str, String)>,
    /// Set if it is not the operator being specialised that is at fault.
    pub site: Option<SiteId>,
    /// Other places that it concerns, each with a label.
    pub related: Vec<(SiteId, String)>,
    /// It might not arise if a loop were unrolled.
    pub needs_constants: bool,
    /// It names an axis that its tensor lacks.
    pub lacks_axis: bool,
}

impl Problem {
    pub fn new(kind: ProblemKind, message: impl ToString) -> Self {
        Self::saying(kind, message.to_string())
    }

    /// Not generic, so that the hundreds of refusals share its code.
    #[cold]
    #[inline(never)]
    fn saying(kind: ProblemKind, message: String) -> Self {
        Self(Box::new(Details {
            kind,
            message,
            help: None,
            cause: None,
            clash: None,
            demand: None,
            site: None,
            related: Vec::new(),
            needs_constants: false,
            lacks_axis: false,
        }))
    }

    pub fn caused(kind: ProblemKind, cause: Cause) -> Self {
        let mut problem = Self::saying(kind, cause.to_string());
        problem.0.cause = Some(cause);
        problem
    }

    /// Shapes that do not go together.
    pub fn misshapen(cause: Cause) -> Self {
        Self::caused(ProblemKind::Type, cause)
    }

    pub fn misuse(message: impl ToString) -> Self {
        Self::new(ProblemKind::Misuse, message)
    }

    pub fn mistyped(message: impl ToString) -> Self {
        Self::new(ProblemKind::Type, message)
    }

    pub fn no_axis(message: String) -> Self {
        let mut problem = Self::mistyped(message);
        problem.0.lacks_axis = true;
        problem
    }

    /// `subject` is a parameter's name, or a phrase for a value that has none.
    pub fn demand(kind: ProblemKind, subject: &'static str, demand: String) -> Self {
        let quote = if subject.contains(' ') { "" } else { "`" };
        let mut problem = Self::new(kind, format!("{quote}{subject}{quote} {demand}"));
        problem.0.demand = Some((subject, demand));
        problem
    }

    pub fn of_kind(mut self, kind: ProblemKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn help(mut self, help: impl ToString) -> Self {
        self.0.help = Some(help.to_string());
        self
    }

    /// The same, unless `help` is empty.
    pub fn maybe_help(self, help: &str) -> Self {
        if help.is_empty() { self } else { self.help(help) }
    }

    pub fn related(mut self, site: SiteId, label: &str) -> Self {
        self.0.related.push((site, label.into()));
        self
    }

    pub fn needing_constants(mut self) -> Self {
        self.0.needs_constants = true;
        self
    }

    pub fn clash(mut self, left: (Value, usize), right: (Value, usize)) -> Self {
        self.0.clash = Some([left, right]);
        self
    }

    pub fn at(mut self, site: SiteId) -> Self {
        self.0.site.get_or_insert(site);
        self
    }

    /// Its message and its kind, with no place or help.
    pub fn diagnostic(&self) -> Diagnostic {
        let kind = match (self.kind, &self.cause) {
            _ if self.needs_constants => ErrorKind::NotConstant,
            _ if self.lacks_axis => ErrorKind::Axis,
            (_, Some(cause)) => ErrorKind::of(cause),
            (ProblemKind::Type, _) => ErrorKind::Type,
            (ProblemKind::Index, _) => ErrorKind::Index,
            (ProblemKind::Value, _) => ErrorKind::Value,
            (ProblemKind::Misuse | ProblemKind::NeedsSizes | ProblemKind::Limit, _) => {
                ErrorKind::Other
            }
        };
        Diagnostic { kind, ..Diagnostic::error(&self.message) }
    }
}

impl std::ops::Deref for Problem {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::caused(ProblemKind::Value, fault.into_cause())
    }
}
