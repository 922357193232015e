//! A tiny model with random weights, against a plain implementation in `f64`.

mod files;

use std::collections::HashMap;
use std::fs;

use files::{CONTEXT, HEAD, HEADS, HIDDEN, INNER, KEY_HEADS, LAYERS, VOCABULARY};
use serde_json::{Value, json};
use tempfile::TempDir;
use tilewright::ndarray::{Array1, Array2, s};
use tilewright::prelude::*;
use tilewright_llama::{Generation, Model, Result};

struct Tiny {
    folder: TempDir,
    tensors: HashMap<String, Array2<f64>>,
}

impl Tiny {
    fn new(changes: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { tensors: files::write(folder.path(), &changes), folder }
    }

    fn generate(
        &self,
        device: &dyn Device,
        prompt: &[u32],
        max_tokens: usize,
        is_fused: bool,
    ) -> Result<Vec<u32>> {
        let [config, weights] =
            ["config.json", "model.safetensors"].map(|it| self.folder.path().join(it));
        let mut tokens = Vec::new();
        Model::load(device, &config, &weights)?.generate(
            prompt,
            Generation { max_tokens, is_fused },
            |token| {
                tokens.push(token);
                true
            },
        )?;
        Ok(tokens)
    }

    /// The greedy continuation, with no cache.
    fn expected(&self, prompt: &[u32], count: usize) -> Vec<u32> {
        let mut tokens = prompt.to_vec();
        for _ in 0..count {
            let logits = self.logits(&tokens);
            tokens
                .push((0..VOCABULARY).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap()
                    as u32);
        }
        tokens.split_off(prompt.len())
    }

    fn logits(&self, tokens: &[u32]) -> Array1<f64> {
        let norm = |x: &Array2<f64>, gain: &Array2<f64>| {
            Array2::from_shape_fn(x.dim(), |(t, e)| {
                x[[t, e]] * gain[[0, e]] / (x.row(t).dot(&x.row(t)) / HIDDEN as f64 + 1e-5).sqrt()
            })
        };
        let rotate = |x: Array2<f64>| {
            Array2::from_shape_fn(x.dim(), |(t, e)| {
                let angle = t as f64 * 100f64.powf(-((e % (HEAD / 2)) as f64) / (HEAD / 2) as f64);
                let partner =
                    if e % HEAD < HEAD / 2 { -x[[t, e + HEAD / 2]] } else { x[[t, e - HEAD / 2]] };
                x[[t, e]] * angle.cos() + partner * angle.sin()
            })
        };
        let table = &self.tensors["model.embed_tokens"];
        let mut x =
            Array2::from_shape_fn((tokens.len(), HIDDEN), |(t, e)| table[[tokens[t] as usize, e]]);
        for layer in 0..LAYERS {
            let weight = |part: &str| &self.tensors[&format!("model.layers.{layer}.{part}")];
            let normed = norm(&x, weight("input_layernorm"));
            let [q, k, v] =
                ["q", "k", "v"].map(|it| normed.dot(&weight(&format!("self_attn.{it}_proj")).t()));
            let (q, k, mut mixed) =
                (rotate(q), rotate(k), Array2::zeros((tokens.len(), HEADS * HEAD)));
            for (t, head) in (0..tokens.len()).flat_map(|t| (0..HEADS).map(move |head| (t, head))) {
                let [own, shared] =
                    [head, head / (HEADS / KEY_HEADS)].map(|it| it * HEAD..(it + 1) * HEAD);
                let scores = k.slice(s![..=t, shared.clone()]).dot(&q.slice(s![t, own.clone()]));
                let weights = (scores / (HEAD as f64).sqrt()).exp();
                mixed
                    .slice_mut(s![t, own])
                    .assign(&(weights.dot(&v.slice(s![..=t, shared])) / weights.sum()));
            }
            x = x + mixed.dot(&weight("self_attn.o_proj").t());
            let normed = norm(&x, weight("post_attention_layernorm"));
            let gate = normed.dot(&weight("mlp.gate_proj").t()).mapv(|it| it / (1.0 + (-it).exp()));
            x = x
                + (gate * normed.dot(&weight("mlp.up_proj").t())).dot(&weight("mlp.down_proj").t());
        }
        self.tensors["lm_head"].dot(&norm(&x, &self.tensors["model.norm"]).row(tokens.len() - 1))
    }
}

fn gives_the_expected_tokens(device: &dyn Device, prompt: &[u32], count: usize) {
    let tiny = Tiny::new(json!({}));
    let expected = tiny.expected(prompt, count);
    assert!(
        expected.iter().any(|&token| token != expected[0]),
        "the model says little: {expected:?}"
    );
    for is_fused in [true, false] {
        assert_eq!(
            tiny.generate(device, prompt, count, is_fused).unwrap(),
            expected,
            "fused: {is_fused}"
        );
    }
}

#[test]
fn on_the_cpu_with_a_prompt_of_two_batches() {
    gives_the_expected_tokens(&Cpu::new(), &[3, 41, 7], 24);
    gives_the_expected_tokens(&Cpu::new(), &Vec::from_iter((0..520).map(|it| it * it % 47)), 4);
}

#[test]
fn on_the_simulator() {
    gives_the_expected_tokens(&Sim::new(Target::A100), &[3, 41, 7], 4);
}

fn on_the_emulator(target: Target) {
    let gpu = Cuda::emulated(target).unwrap();
    gives_the_expected_tokens(&gpu, &[3, 41, 7], 4);
    // The counters are of one launch, which here read every layer's weights.
    Tiny::new(json!({})).generate(&gpu, &[3], 2, true).unwrap();
    let layer_bytes = 2 * HIDDEN * (3 * INNER + 2 * (HEADS + KEY_HEADS) * HEAD);
    assert!(gpu.counters().unwrap().traffic.global_bytes_read as usize >= LAYERS * layer_bytes);
}

#[test]
fn on_an_emulated_gtx_1080() {
    on_the_emulator(Target::GTX_1080);
}

#[test]
fn on_an_emulated_a100() {
    on_the_emulator(Target::A100);
}

#[test]
fn on_an_emulated_h100() {
    on_the_emulator(Target::H100);
}

#[test]
fn bad_input_is_named() {
    let says = |tiny: &Tiny, prompt: &[u32], part: &str| {
        let error = tiny.generate(&Cpu::new(), prompt, 2, true).unwrap_err().to_string();
        assert!(error.contains(part), "{error}");
    };
    for (changes, part) in [
        (json!({"model_type": "gpt2"}), "`model_type` is \"gpt2\""),
        (json!({"rope_scaling": {"factor": 2}}), "`rope_scaling`"),
        (json!({"num_attention_heads": 0}), "`num_attention_heads` is 0"),
        (json!({"num_key_value_heads": 4}), "cannot be shared"),
        (json!({"intermediate_size": 80}), "the config needs BF16 [80, 48]"),
        (json!({"num_hidden_layers": 0}), "`num_hidden_layers` is 0"),
        (json!({"num_hidden_layers": 1}), "more layers than"),
        (json!({"rope_theta": 0}), "`rope_theta` is 0"),
        (json!({"rms_norm_eps": -1}), "`rms_norm_eps` is -1"),
        (json!({"num_hidden_layers": 3}), "no tensor `model.layers.2."),
    ] {
        says(&Tiny::new(changes), &[1], part);
    }
    let tiny = Tiny::new(json!({}));
    says(&tiny, &[1; CONTEXT + 1], "531 tokens");
    says(&tiny, &[], "0 tokens");
    says(&tiny, &[50], "the token 50");
    assert_eq!(tiny.generate(&Cpu::new(), &[1; CONTEXT - 1], 9, true).unwrap().len(), 2);
    let weights = tiny.folder.path().join("model.safetensors");
    let whole = fs::read(&weights).unwrap();
    for len in [whole.len() - 1, 100, 3] {
        fs::write(&weights, &whole[..len]).unwrap();
        says(&tiny, &[1], "truncated");
    }
}
