//! The commands, their options and their help.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, ColorChoice, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

use super::files::Use;
use crate::syntax::Dialect;

/// The most threads that a run may be given.
const MAX_THREADS: u64 = 1024;

/// Compiles and runs programs in a small NumPy-like tensor language, and Caffe2 nets
#[derive(Parser)]
#[command(name = "netc", version, after_help = "Example:\n  netc run scale.def -i 'x=[1,2,3]'")]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// How errors and warnings are written to standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "human",
        help_heading = "Messages"
    )]
    pub message_format: MessageFormat,
    /// Whether errors, warnings and help are coloured; `auto` heeds NO_COLOR
    #[arg(
        long,
        global = true,
        value_name = "WHEN",
        default_value = "auto",
        help_heading = "Messages"
    )]
    pub color: ColorChoice,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum MessageFormat {
    Human,
    Json,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run a program or a net, and print its results
    #[command(
        after_help = "Examples:\n  netc run model.def -i 'x=[[1,2],[3,4]]' --const w=weights.safetensors\n  \
        netc run predict_net.pb --init init_net.pb -i data=image.npy -o out.npz"
    )]
    Run(Run),
    /// Write a program as a net, an ONNX model or C source, or convert a net
    #[command(after_help = "Example:\n  netc compile model.def --const w=weights.npz -o net.pb")]
    Compile(Compile),
    /// Report errors and warnings, and print the inferred signature
    #[command(after_help = "Example:\n  netc check model.def -i x=sample.npy")]
    Check(Check),
    /// Print a program with its templates filled in
    #[command(after_help = "Example:\n  netc expand model.def")]
    Expand(Expand),
    /// Print a net, or a program's net, as a .def program, or draw it
    #[command(
        after_help = "Examples:\n  netc show predict_net.pb\n  netc show model.def -o graph.svg\n  \
        netc show predict_net.pb --init init_net.pb -i data=image.npy -o graph.dot"
    )]
    Show(Show),
    /// Print the derivative of a function as a .def program
    #[command(after_help = "Example:\n  netc grad model.def --entry loss --wrt w,b")]
    Grad(Grad),
    /// Time runs of a program or a net
    #[command(after_help = "Example:\n  netc bench model.def --inputs inputs.npz --profile")]
    Bench(Bench),
    /// List the built-ins and operators, or describe one
    #[command(after_help = "Examples:\n  netc ops softmax\n  netc ops np.linalg.solve")]
    Ops(Ops),
    /// Format programs in place
    #[command(after_help = "Examples:\n  netc fmt model.def\n  netc fmt --check examples")]
    Fmt(Fmt),
    /// Serve an editor over the Language Server Protocol, on standard input and output
    #[command(after_help = "Example, as the command that an editor starts:\n  netc lsp")]
    Lsp(Lsp),
    /// Print the script that lets a shell complete netc's commands and options
    #[command(after_help = "Example:\n  netc completions fish > netc.fish")]
    Completions(Completions),
}

#[derive(Args)]
pub(super) struct Run {
    /// A program (.py, .def, .c2s) or a net (.pb, .pbtxt, .json)
    pub file: PathBuf,
    /// Write the results to a .npz, .npy, .safetensors, .json or .csv file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Give this blob as a result too
    #[arg(long, value_name = "BLOB")]
    pub fetch: Vec<String>,
    /// Keep the globals and the random draws from run to run in this .npz, .safetensors or .json file
    #[arg(long, value_name = "FILE")]
    pub state: Option<PathBuf>,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
pub(super) struct Compile {
    /// A program (.py, .def, .c2s) or a net (.pb, .pbtxt, .json)
    pub file: PathBuf,
    /// The net to write: .pb, .pbtxt or .json; or .onnx for an ONNX model, or .c for C source and its header
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Optimise the net for its inputs' dtypes and ranks, from annotations or samples
    #[arg(short = 'O', long)]
    pub optimize: bool,
    /// Leave all source out of the net; its errors then name variables and functions, but no lines
    #[arg(long)]
    pub strip: bool,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub values: Values,
}

#[derive(Args)]
pub(super) struct Check {
    /// Programs (.py, .def, .c2s) or nets (.pb, .pbtxt, .json)
    #[arg(required = true)]
    pub files: Vec<PathBuf>,
    /// Check every function as an entry
    #[arg(long, conflicts_with_all = ["entry", "input", "inputs", "constant", "init"])]
    pub all: bool,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub values: Values,
}

#[derive(Args)]
pub(super) struct Expand {
    /// A program
    pub file: PathBuf,
    /// The language, whatever the file's extension is
    #[arg(long, value_name = "py|def|c2s", value_parser = dialect)]
    pub dialect: Option<Dialect>,
}

#[derive(Args)]
#[command(mut_group("Values", |samples| samples.requires("view")))]
pub(super) struct Show {
    /// A program (.py, .def, .c2s) or a net (.pb, .pbtxt, .json)
    pub file: PathBuf,
    /// Draw the dataflow, with the shapes that annotations and samples give, as .svg or .dot
    #[arg(short, long, value_name = "FILE", group = "view")]
    pub output: Option<PathBuf>,
    /// Print the compiler's typed IR, for the types that annotations and samples give
    #[arg(long, value_name = "STAGE", group = "view")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "optimized")]
    pub ir: Option<IrStage>,
    /// Open only this many levels of calls, and draw each deeper call as one box
    #[arg(long, value_name = "N", requires = "output", conflicts_with = "ir")]
    pub depth: Option<usize>,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub values: Values,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum IrStage {
    /// With its types, and with gradients and batches worked out
    Specialized,
    /// As it is exported
    Optimized,
    /// With the products that a run has
    Tuned,
    /// As loops over memory, with vectors and threads for this processor
    Loops,
}

#[derive(Args)]
pub(super) struct Grad {
    /// A program (.py, .def, .c2s) or a net (.pb, .pbtxt, .json) with one scalar result
    pub file: PathBuf,
    /// The parameters to differentiate by
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    pub wrt: Vec<String>,
    /// Print the primal and the adjoint apart, with the tape between them
    #[arg(long)]
    pub split: bool,
    /// Print the forward derivative, which takes a tangent for each of those parameters
    #[arg(long, conflicts_with = "split")]
    pub forward: bool,
    /// Compare the gradient at the inputs with finite differences, and print no source
    #[arg(long, conflicts_with_all = ["split", "forward"])]
    pub check: bool,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub values: Values,
}

#[derive(Args)]
pub(super) struct Bench {
    /// A program (.py, .def, .c2s) or a net (.pb, .pbtxt, .json)
    pub file: PathBuf,
    /// Timed runs, after one warm-up [default: as many as fit in a second]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub runs: Option<usize>,
    /// Also show the time by source line and by operator
    #[arg(long)]
    pub profile: bool,
    /// Print the times as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub running: Running,
}

#[derive(Args)]
pub(super) struct Ops {
    /// The built-in or operator to describe, or a module or a function of the library
    pub name: Option<String>,
}

#[derive(Args)]
pub(super) struct Fmt {
    /// Programs, folders to search for them, or `-` to format standard input to standard output
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// Change nothing, and fail if a program is not formatted
    #[arg(long)]
    pub check: bool,
    /// The language, whatever the file's extension is
    #[arg(long, value_name = "def|c2s", value_parser = dialect)]
    pub dialect: Option<Dialect>,
}

#[derive(Args)]
pub(super) struct Lsp {
    /// A net that programs call as a function
    #[arg(long = "extern", value_name = "NAME=NET", value_parser = binding)]
    pub externs: Vec<(String, String)>,
    /// Some editors pass this; there is no other channel
    #[arg(long, hide = true)]
    stdio: bool,
    /// The editor's process, at whose end the server ends too
    #[arg(long = "clientProcessId", value_name = "PID", hide = true)]
    pub client_process: Option<u32>,
}

#[derive(Args)]
pub(super) struct Completions {
    /// The shell that will read the script
    pub shell: Shell,
}

#[derive(Args)]
#[command(next_help_heading = "Program")]
pub(super) struct Source {
    /// The function to compile [default: main, or else the last]
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// The language, whatever the file's extension is
    #[arg(long, value_name = "py|def|c2s", value_parser = dialect)]
    pub dialect: Option<Dialect>,
    /// A net that the program calls as a function
    #[arg(long = "extern", value_name = "NAME=NET", value_parser = binding)]
    pub externs: Vec<(String, String)>,
    /// What the command will write, which no import may turn out to be.
    #[arg(skip)]
    pub written: Vec<Use>,
}

#[derive(Args)]
#[command(next_help_heading = "Inputs")]
pub(super) struct Values {
    /// An input: a literal (3, [[1, 2.5]], true), a .npy, .json or .csv file, or a .npz or
    /// .safetensors file for a Module. Where nothing runs, it is a sample that gives types
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = binding)]
    pub input: Vec<(String, String)>,
    /// Inputs by name, in a .json, .npz or .safetensors file; names that are not used are ignored
    #[arg(long, value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    /// An input that never changes, such as the weights
    #[arg(long = "const", value_name = "NAME=VALUE", value_parser = binding)]
    pub constant: Vec<(String, String)>,
    /// A Caffe2 init net, whose results become constants
    #[arg(long, value_name = "NET")]
    pub init: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Running {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub values: Values,
    /// The most threads to use [default: one for each core]
    #[arg(long, value_name = "N", help_heading = "Running", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_THREADS))]
    pub threads: Option<usize>,
    /// The seed of the random draws [default: 0, or that of the state]
    #[arg(long, value_name = "N", help_heading = "Running")]
    pub seed: Option<u64>,
    /// Stop a run that takes longer, planning included, and show the line that it had reached
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Running")]
    pub timeout: Option<Duration>,
    /// Stop a run that needs more memory for its tensors or its planning; K, M and G are powers of 1024
    #[arg(long, value_name = "BYTES", value_parser = bytes, help_heading = "Running")]
    pub max_memory: Option<usize>,
    /// Run each operator as it is written, without optimising
    #[arg(long, help_heading = "Running")]
    pub no_opt: bool,
}

fn binding(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    let pair = pair.filter(|(name, value)| !name.is_empty() && !value.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("expected a name, `=` and a value")
}

fn dialect(text: &str) -> Result<Dialect, &'static str> {
    match text {
        "def" => Ok(Dialect::Def),
        "py" => Ok(Dialect::Python),
        "c2s" => Ok(Dialect::C2s),
        _ => Err("expected `py`, `def` or `c2s`"),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}

fn bytes(text: &str) -> Result<usize, &'static str> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[number.len()..].to_uppercase().as_str() {
        "" | "B" => 0,
        "K" | "KB" | "KIB" => 10,
        "M" | "MB" | "MIB" => 20,
        "G" | "GB" | "GIB" => 30,
        _ => return Err("expected a number of bytes, which may end in K, M or G"),
    };
    let number = number.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    number
        .map(|number| (number * f64::from(1 << shift)) as usize)
        .ok_or("expected a positive number of bytes")
}
