//! Continues a prompt with distilgpt2, and prints each token as soon as it is chosen.

use std::io::{self, Write};
use std::process::ExitCode;
use std::{env, error};

use hf_hub::api::sync::ApiBuilder;
use netc::{CompilationUnit, Program, Tensor, TensorView};
use tokenizers::Tokenizer;

type Result<T> = std::result::Result<T, Box<dyn error::Error + Send + Sync>>;

const USAGE: &str = "usage: gpt2 PROMPT [TOKENS] [TEMPERATURE]";
const MODEL: &str = "distilbert/distilgpt2";
/// The most tokens that the model can read.
const CONTEXT: usize = 1024;
const END_OF_TEXT: u32 = 50256;
/// What the cache holds for one token: in each layer, a key and a value for each head.
const ROW: [usize; 4] = [6, 2, 12, 64];

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let mut args = env::args().skip(1);
    let prompt = args.next().ok_or(USAGE)?;
    let count = args.next().map_or(Ok(40), |it| it.parse::<usize>()).or(Err(USAGE))?;
    let temperature = args.next().map_or(Ok(0.7), |it| it.parse::<f32>()).or(Err(USAGE))?;
    if args.next().is_some() || !(0.0..f32::INFINITY).contains(&temperature) {
        return Err(USAGE.into());
    }

    let hub = ApiBuilder::from_env().build()?.model(MODEL.into());
    let tokenizer = Tokenizer::from_file(hub.get("tokenizer.json")?)?;
    let mut tokens: Vec<i64> =
        tokenizer.encode(&*prompt, false)?.get_ids().iter().map(|&id| id.into()).collect();
    if tokens.is_empty() {
        tokens.push(END_OF_TEXT.into());
    }
    if tokens.len().saturating_add(count) > CONTEXT {
        let given = tokens.len();
        return Err(format!("{given} + {count} tokens are more than the model's {CONTEXT}").into());
    }

    let mut unit = CompilationUnit::new();
    unit.define("gpt2.def", include_str!("gpt2.def"))?;
    // SAFETY: nothing changes a file in the hub's cache once it is complete.
    let weights = unsafe { netc::map_tensors(hub.get("model.safetensors")?) }?;
    let program = Program::builder(&unit.create_net("step")?).module("w", weights).build()?;
    let mut session = program.session();

    let row_size: usize = ROW.iter().product();
    let mut cache = Vec::<f32>::with_capacity((tokens.len() + count) * row_size);
    let temperature = Tensor::scalar(temperature);
    let (mut text, mut out) = (tokenizer.decode_stream(false), io::stdout().lock());
    write!(out, "{prompt}")?;
    for _ in 0..count {
        let past = [&[cache.len() / row_size], &ROW[..]].concat();
        let outputs = session.run([
            ("tokens", TensorView::new(&[tokens.len()], &tokens)?),
            ("past", TensorView::new(&past, &cache)?),
            ("temperature", temperature.view()),
        ])?;
        cache.extend_from_slice(outputs["present"].as_slice().expect("annotated as float32"));
        tokens = vec![outputs["token"].item().expect("annotated as int64")];

        let token = u32::try_from(tokens[0])?;
        if token == END_OF_TEXT {
            break;
        }
        // A token may end in the middle of a character, and then gives no text yet.
        write!(out, "{}", text.step(token)?.unwrap_or_default())?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}
