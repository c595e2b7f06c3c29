//! A net that is ready to run, with its constants and its plans.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::CustomOperator;
use super::session::{Session, default_settings};
use crate::diagnostic::{Diagnostic, Error};
use crate::driver::check_operators;
use crate::driver::inputs::{self, Bound};
use crate::driver::interface::Interface;
use crate::driver::plans::{Compiled, Plans};
use crate::ir::Limits;
use crate::kernels::DType;
use crate::loops::Target;
use crate::net::Net;
use crate::runtime::Way;
use crate::runtime::{Machine, Settings};
use crate::tensor::{Tensor, convert};

/// A verified net with its constants. It plans the net for each new set of input types, once.
///
/// Clones share everything, and any number of threads may each run a [`Session`] of one program.
///
/// ```
/// use netc::{CompilationUnit, Program, Tensor};
///
/// let mut unit = CompilationUnit::new();
/// unit.define("scale.def", "def scale(x: float32[N], w) -> (y):\n    y = x * w.gain")?;
/// let net = unit.create_net("scale")?;
/// let program = Program::builder(&net).constant("w.gain", Tensor::scalar(2.0f32)).build()?;
/// assert_eq!(program.input_names().collect::<Vec<_>>(), ["x"]);
///
/// let x = Tensor::from(vec![1.0f32, 2.0]);
/// let outputs = program.session().run([("x", x.view())])?;
/// assert_eq!(outputs["y"], Tensor::from(vec![2.0f32, 4.0]));
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Clone)]
pub struct Program(Arc<Shared>);

struct Shared {
    interface: Interface,
    constants: Vec<(String, Tensor)>,
    optimize: bool,
    plans: Plans,
}

impl Program {
    /// Verifies `net`, all of whose inputs each run gives.
    pub fn new(net: &Net) -> Result<Self, Error> {
        Self::builder(net).build()
    }

    /// Starts a program with constants, an init net or further results.
    pub fn builder(net: &Net) -> ProgramBuilder {
        ProgramBuilder {
            net: net.clone(),
            constants: Vec::new(),
            init: None,
            init_timeout: None,
            init_memory_limit: None,
            fetched: Vec::new(),
            operators: Vec::new(),
            optimize: true,
        }
    }

    /// `layers` holds what an init net gave, and then the constants that override it.
    pub(crate) fn assemble(
        interface: Interface,
        layers: [Vec<(String, Tensor)>; 2],
        optimize: bool,
    ) -> Result<Self, Error> {
        check_operators(&interface)?;
        let constants = {
            let bind = |layer| {
                inputs::bind_constants(&interface, layer).map_err(|errors| interface.error(errors))
            };
            let mut bound = bind(&layers[1])?;
            inputs::fill_in(&mut bound, bind(&layers[0])?);
            inputs::solve(&interface, &bound[..layers[1].len()])
                .map_err(|errors| interface.error(errors))?;
            let tensor = |input: Bound| {
                let tensor =
                    input.of.strength.given_to(Tensor::from_array(input.value?.clone()).ok()?);
                Some((input.name.into_owned(), tensor))
            };
            bound.into_iter().filter_map(tensor).collect()
        };
        Ok(Self(Arc::new(Shared { interface, constants, optimize, plans: Plans::default() })))
    }

    /// A new session, with no globals set.
    pub fn session(&self) -> Session {
        Session::new(self.clone(), Machine::new(default_settings()))
    }

    /// The parameters for which there is no constant, in order.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        let interface = self.interface();
        let constant: FxHashSet<_> = self
            .0
            .constants
            .iter()
            .filter_map(|(name, _)| Some(interface.find(name)?.port))
            .collect();
        let params = interface.signature.params.iter().enumerate();
        params.filter(move |(at, _)| !constant.contains(at)).map(|(_, port)| port.name.as_str())
    }

    /// The results, in order. A run gives one that is a Module or a list as `name/field`.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.interface().signature.results.iter().map(|port| port.name.as_str())
    }

    /// The globals, which a session keeps from run to run.
    pub fn global_names(&self) -> impl Iterator<Item = &str> {
        self.interface().signature.globals.iter().map(|port| port.name.as_str())
    }

    /// The parameter of a Python entry whose last value is the result `output`, in runs that may write it.
    pub fn written_input(&self, output: &str) -> Option<&str> {
        let signature = &self.interface().signature;
        let result = signature.results.iter().find(|port| port.name == output)?;
        Some(&signature.written_param(result)?.name)
    }

    /// `value` as a literal for the input `name`. It gets the dtype that the input states, if that
    /// holds its numbers. With none stated, 64-bit numbers are weak, as Python's are.
    pub fn literal(&self, name: &str, value: Tensor) -> Result<Tensor, Error> {
        let is_wide = matches!(
            value.dtype(),
            DType::Bool | DType::Int64 | DType::Float64 | DType::Complex128
        );
        let Some(annotation) = self.interface().annotation(name) else {
            return Ok(if is_wide { value.weakened(false) } else { value });
        };
        let fitted = convert(value.held(), annotation.dtype).map_err(|cause| {
            Error::message(format!("the input `{name}` is {annotation}: {cause}"))
        });
        Tensor::from_array(fitted?).map_err(Error::message)
    }

    /// The inputs and results with the types that can be inferred, for people to read:
    /// `main(x: float32[N, 3]) -> (y: float32[N])`.
    pub fn signature(&self) -> String {
        let checked = self.interface().check(&[], &self.0.constants);
        checked.map_or_else(|_| self.interface().spell(None), |checked| checked.signature)
    }

    pub(crate) fn interface(&self) -> &Interface {
        &self.0.interface
    }

    /// `given`, and then the constants that it does not override.
    pub(super) fn complete<'a>(
        &'a self,
        mut given: Vec<Bound<'a>>,
    ) -> Result<Vec<Bound<'a>>, Vec<Diagnostic>> {
        let interface = self.interface();
        inputs::fill_in(&mut given, inputs::bind_constants(interface, &self.0.constants)?);
        let error =
            inputs::overlap(interface, &given).or_else(|| inputs::missing(interface, &given));
        error.map_or(Ok(given), |error| Err(vec![error]))
    }

    /// The report that a run with `given` would fail with, if all that is wrong is what it lacks.
    pub(crate) fn missing(&self, given: &[(String, Tensor)]) -> Option<Diagnostic> {
        let bind = |tensors| inputs::bind_constants(self.interface(), tensors).ok();
        inputs::missing(self.interface(), &[bind(given)?, bind(&self.0.constants)?].concat())
    }

    pub(super) fn plan(
        &self,
        bound: &[Bound],
        is_profiled: bool,
        limits: &Limits,
    ) -> Result<(Arc<Compiled>, Vec<i64>), Vec<Diagnostic>> {
        let loops = Way::Loops { target: Target::current(), is_profiled };
        let way = if self.0.optimize { loops } else { Way::Plain };
        self.0.plans.get(self.interface(), bound, way, limits)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.interface().spell(None)).finish()
    }
}

/// The options of a [`Program`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ProgramBuilder {
    net: Net,
    constants: Vec<(String, Tensor)>,
    init: Option<Net>,
    init_timeout: Option<Duration>,
    init_memory_limit: Option<usize>,
    fetched: Vec<String>,
    operators: Vec<CustomOperator>,
    optimize: bool,
}

impl ProgramBuilder {
    /// Fixes an input, or a field `m.w` of one. What depends only on constants is prepared once.
    pub fn constant(mut self, name: &str, value: Tensor) -> Self {
        self.constants.push((name.into(), value));
        self
    }

    /// Fixes the Module `name`, whose `fields` may come from [`load_tensors`](crate::load_tensors).
    pub fn module(
        mut self,
        name: &str,
        fields: impl IntoIterator<Item = (String, Tensor)>,
    ) -> Self {
        self.constants
            .extend(fields.into_iter().map(|(field, value)| (format!("{name}/{field}"), value)));
        self
    }

    /// A Caffe2 init net, which runs once. What it writes and the net reads become constants,
    /// which an input of the same name overrides.
    pub fn init(mut self, net: &Net) -> Self {
        self.init = Some(net.clone());
        self
    }

    /// Makes an init net that runs for longer fail.
    pub fn init_timeout(mut self, timeout: Duration) -> Self {
        self.init_timeout = Some(timeout);
        self
    }

    /// Makes an init net that needs more `bytes` for its tensors fail.
    pub fn init_memory_limit(mut self, bytes: usize) -> Self {
        self.init_memory_limit = Some(bytes);
        self
    }

    /// Gives the code of an operator that the net calls. It replaces an earlier one of its name.
    pub fn operator(mut self, operator: &CustomOperator) -> Self {
        self.operators.retain(|earlier| earlier.name() != operator.name());
        self.operators.push(operator.clone());
        self
    }

    /// Gives the last value of a blob as a result too.
    pub fn fetch(mut self, blob: &str) -> Self {
        self.fetched.push(blob.into());
        self
    }

    /// With `false`, runs each operator as it is written: slower, and of use to narrow down a fault.
    pub fn optimize(mut self, optimize: bool) -> Self {
        self.optimize = optimize;
        self
    }

    /// Verifies the net and the constants, and runs the init net.
    pub fn build(self) -> Result<Program, Error> {
        let mut interface = Interface::new(&self.net, &self.fetched)?;
        interface.host_code.extend(self.operators.into_iter().map(|operator| operator.0));
        let (timeout, max_memory) = (self.init_timeout, self.init_memory_limit);
        let settings = Settings { timeout, max_memory, ..default_settings() };
        let filled = self.init.map(|init| run_init(&init, &interface, settings));
        Program::assemble(
            interface,
            [filled.transpose()?.unwrap_or_default(), self.constants],
            self.optimize,
        )
    }
}

/// The values that `init` leaves for the inputs of `reader`.
pub(crate) fn run_init(
    init: &Net,
    reader: &Interface,
    settings: Settings,
) -> Result<Vec<(String, Tensor)>, Error> {
    let mut interface = Interface::new(init, &[])?;
    interface.host_code.clone_from(&reader.host_code);
    let declared = std::mem::take(&mut interface.signature.results);
    let declared: FxHashMap<_, _> = declared.iter().rev().map(|it| (&it.name, it)).collect();
    let ports = reader.ports().filter_map(|port| match declared.get(&port.name) {
        Some(&result) => Some(result.clone()),
        None => (!interface.signature.checked && interface.written.contains(&port.blob))
            .then(|| port.clone()),
    });
    interface.signature.results = ports.collect();
    let mut session = Program::assemble(interface, Default::default(), false)?.session();
    session.configure(|all| *all = settings);
    Ok(session.run([])?.into_vec())
}
