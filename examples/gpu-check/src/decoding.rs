//! A language model's decoding, in one launch for each token and in one for each kernel call.

use std::path::Path;

use tilewright::{Cpu, Cuda, Device};
use tilewright_llama::{Generation, Model};
use tilewright_tests::Outcome;

use crate::timing::{Comparison, Seconds, Work};

/// Any vocabulary has these.
const PROMPT: [u32; 4] = [1, 30, 17, 42];

/// A model's folder, and what the CPU makes of it.
pub struct Decoder<'a> {
    folder: &'a Path,
    expected: Vec<u32>,
    weight_bytes: usize,
}

fn load<'d>(device: &'d dyn Device, folder: &Path) -> Outcome<Model<'d>> {
    let [config, weights] = ["config.json", "model.safetensors"].map(|it| folder.join(it));
    Model::load(device, &config, &weights).map_err(|error| error.to_string().into())
}

/// The tokens, and the mean seconds for each after the first.
fn generate(model: &Model<'_>, how: Generation) -> Outcome<(Vec<u32>, f64)> {
    let mut tokens = Vec::new();
    let timings = model.generate(&PROMPT, how, |token| {
        tokens.push(token);
        true
    });
    let timings = timings.map_err(|error| error.to_string())?;
    Ok((tokens, timings.decoding.as_secs_f64() / timings.decoded as f64))
}

impl<'a> Decoder<'a> {
    pub fn on_cpu(folder: &'a Path, decoded: usize) -> Outcome<Self> {
        let cpu = Cpu::new();
        let model = load(&cpu, folder)?;
        let (expected, _) =
            generate(&model, Generation { max_tokens: decoded + 1, is_fused: true })?;
        Ok(Self { folder, expected, weight_bytes: model.weight_bytes() })
    }

    pub fn measure(&self, gpu: &Cuda) -> Comparison {
        Comparison {
            what: "a token of the language model, fused".to_owned(),
            work: Work::Bytes(self.weight_bytes as f64),
            peer: "unfused",
            goal: None,
            seconds: self.seconds(gpu),
        }
    }

    fn seconds(&self, gpu: &Cuda) -> Outcome<Seconds> {
        let model = load(gpu, self.folder)?;
        let time = |is_fused: bool| -> Outcome<f64> {
            let how = Generation { max_tokens: self.expected.len(), is_fused };
            // The first run compiles.
            generate(&model, how)?;
            match generate(&model, how)? {
                (tokens, seconds) if tokens == self.expected => Ok(seconds),
                (tokens, _) => {
                    Err(format!("it gave {tokens:?}, and the CPU {:?}", self.expected).into())
                }
            }
        };
        Ok(Seconds { ours: time(true)?, theirs: Some(time(false)?) })
    }
}
