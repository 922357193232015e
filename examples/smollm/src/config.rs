//! A model's `config.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;

/// The bound of the attention kernel.
const LONGEST_HEAD: usize = 128;
/// Keeps every product of two sizes far from overflow.
const LARGEST_SIZE: usize = 1 << 24;

/// The sizes of a model.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    /// The tokens that it knows.
    pub vocab_size: usize,
    /// The most tokens that it reads.
    pub max_position_embeddings: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    pub(crate) num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub(crate) rms_norm_eps: f32,
    rope_theta: Option<f32>,
    /// Where transformers 5 writes `rope_theta`.
    #[serde(default)]
    rope_parameters: Value,
    #[serde(default)]
    pub(crate) tie_word_embeddings: bool,
    /// One token, or a list.
    #[serde(default)]
    eos_token_id: Value,
}

impl Config {
    /// Reads `file`, and refuses what the kernels do not compute.
    pub fn read(file: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let all: Value = serde_json::from_slice(&std::fs::read(file)?)?;
            let supported = [
                ("/model_type", json!("llama")),
                ("/hidden_act", json!("silu")),
                ("/attention_bias", json!(false)),
                ("/mlp_bias", json!(false)),
                ("/rope_interleaved", json!(false)),
                ("/rope_scaling", Value::Null),
                ("/rope_parameters/rope_type", json!("default")),
            ];
            for (key, only) in supported {
                if let Some(found) = all.pointer(key).filter(|&it| !it.is_null() && *it != only) {
                    return Err(format!(
                        "`{}` is {found}, but only {only} is supported",
                        &key[1..]
                    )
                    .into());
                }
            }
            let config: Self = serde_json::from_value(all)?;
            config.check().map(|()| config)
        };
        read().map_err(|error| format!("{}: {error}", file.display()).into())
    }

    fn check(&self) -> Result<()> {
        let sizes = [
            ("vocab_size", self.vocab_size),
            ("hidden_size", self.hidden_size),
            ("intermediate_size", self.intermediate_size),
            ("num_hidden_layers", self.num_hidden_layers),
            ("num_attention_heads", self.num_attention_heads),
            ("num_key_value_heads", self.key_heads()),
        ];
        if let Some((key, size)) = sizes.iter().find(|(_, size)| !(1..=LARGEST_SIZE).contains(size))
        {
            return Err(format!("`{key}` is {size}, but must be from 1 to {LARGEST_SIZE}").into());
        }
        for (key, value) in [("rope_theta", self.rope_base()), ("rms_norm_eps", self.rms_norm_eps)]
        {
            if !(value.is_finite() && value > 0.0) {
                return Err(format!("`{key}` is {value}, but must be positive").into());
            }
        }
        let (heads, key_heads, head) =
            (self.num_attention_heads, self.key_heads(), self.head_size());
        if !heads.is_multiple_of(key_heads) {
            return Err(format!("{key_heads} key heads cannot be shared by {heads} heads").into());
        }
        if !head.is_multiple_of(2) || !(2..=LONGEST_HEAD).contains(&head) {
            return Err(format!(
                "a head has {head} elements, but must have an even number up to {LONGEST_HEAD}"
            )
            .into());
        }
        Ok(())
    }

    pub(crate) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub(crate) fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub(crate) fn rope_base(&self) -> f32 {
        let nested = self.rope_parameters["rope_theta"].as_f64().map(|it| it as f32);
        self.rope_theta.or(nested).unwrap_or(10_000.0)
    }

    /// Whether `token` ends an answer.
    pub fn is_end(&self, token: u32) -> bool {
        let ends = &self.eos_token_id;
        *ends == token || ends.as_array().is_some_and(|all| all.iter().any(|end| *end == token))
    }
}
