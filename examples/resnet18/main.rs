//! Prints the five likeliest ImageNet classes of an image file, according to ResNet-18.

use std::collections::HashMap;
use std::path::Path;
use std::process::ExitCode;
use std::{env, error, fs};

use hf_hub::api::sync::{ApiBuilder, ApiRepo};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Rgb32FImage};
use netc::{CompilationUnit, Program, TensorView};
use serde::Deserialize;
use serde::de::DeserializeOwned;

type Result<T> = std::result::Result<T, Box<dyn error::Error>>;

const MODEL: &str = "timm/resnet18.a1_in1k";
/// A model with the same classes, whose configuration names them.
const CLASS_NAMES: &str = "microsoft/resnet-50";

#[derive(Deserialize)]
struct Config {
    pretrained_cfg: Preprocessing,
}

#[derive(Deserialize)]
struct Preprocessing {
    input_size: [u32; 3],
    crop_pct: f64,
    mean: [f32; 3],
    std: [f32; 3],
}

#[derive(Deserialize)]
struct Classes {
    id2label: HashMap<i64, String>,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let [path] = &args[..] else { return Err("usage: resnet18 IMAGE".into()) };
    let image = open(path.as_ref())
        .map_err(|error| format!("cannot read `{}`: {error}", path.display()))?;

    let hub = ApiBuilder::from_env().build()?;
    let model = hub.model(MODEL.into());
    let Config { pretrained_cfg: preprocessing } = config(&model)?;
    let Classes { id2label: names } = config(&hub.model(CLASS_NAMES.into()))?;

    let mut unit = CompilationUnit::new();
    unit.define("resnet18.def", include_str!("resnet18.def"))?;
    // SAFETY: nothing changes a file in the hub's cache once it is complete.
    let weights = unsafe { netc::map_tensors(model.get("model.safetensors")?) }?;
    let program = Program::builder(&unit.create_net("classify")?).module("w", weights).build()?;

    let pixels = preprocessing.crop(&image);
    let shape = [pixels.height() as usize, pixels.width() as usize, 3];
    let outputs = program.session().run([
        ("pixels", TensorView::new(&shape, pixels.as_raw())?),
        ("centre", TensorView::new(&[3], &preprocessing.mean)?),
        ("spread", TensorView::new(&[3], &preprocessing.std)?),
    ])?;

    let probabilities = outputs["probabilities"].as_slice::<f32>().expect("annotated as float32");
    let classes = outputs["classes"].as_slice::<i64>().expect("annotated as int64");
    for (probability, class) in probabilities.iter().zip(classes) {
        let name = names.get(class).ok_or_else(|| format!("class {class} has no name"))?;
        println!("{:5.1}%  {name}", 100.0 * probability);
    }
    Ok(())
}

/// Decodes an image, and turns it upright if the camera was not.
fn open(path: &Path) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn config<T: DeserializeOwned>(model: &ApiRepo) -> Result<T> {
    Ok(serde_json::from_slice(&fs::read(model.get("config.json")?)?)?)
}

impl Preprocessing {
    /// As timm does: scales the shorter side to a little more than the input, and keeps the middle.
    fn crop(&self, image: &DynamicImage) -> Rgb32FImage {
        let side = self.input_size[1];
        let scaled = (f64::from(side) / self.crop_pct) as u32;
        // Catmull-Rom is the filter that timm calls bicubic.
        let square = image.resize_to_fill(scaled, scaled, FilterType::CatmullRom);
        let margin = (scaled - side).div_ceil(2);
        square.crop_imm(margin, margin, side, side).into_rgb32f()
    }
}
