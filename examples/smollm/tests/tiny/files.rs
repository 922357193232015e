//! Writes a tiny model with random weights.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, serialize};
use serde_json::{Value, json};
use tilewright::bf16;
use tilewright::ndarray::Array2;

pub const VOCABULARY: usize = 50;
pub const HIDDEN: usize = 48;
pub const INNER: usize = 72;
pub const HEAD: usize = 8;
pub const HEADS: usize = 6;
pub const KEY_HEADS: usize = 2;
pub const LAYERS: usize = 2;
pub const CONTEXT: usize = 530;

/// Gives its tensors by name. `changes` are made to the config alone.
pub fn write(folder: &Path, changes: &Value) -> HashMap<String, Array2<f64>> {
    let mut shapes = vec![
        ("model.embed_tokens".to_owned(), VOCABULARY, HIDDEN),
        ("lm_head".to_owned(), VOCABULARY, HIDDEN),
        ("model.norm".to_owned(), 1, HIDDEN),
    ];
    for layer in 0..LAYERS {
        let parts = [
            ("input_layernorm", 1, HIDDEN),
            ("post_attention_layernorm", 1, HIDDEN),
            ("self_attn.q_proj", HEADS * HEAD, HIDDEN),
            ("self_attn.k_proj", KEY_HEADS * HEAD, HIDDEN),
            ("self_attn.v_proj", KEY_HEADS * HEAD, HIDDEN),
            ("self_attn.o_proj", HIDDEN, HEADS * HEAD),
            ("mlp.gate_proj", INNER, HIDDEN),
            ("mlp.up_proj", INNER, HIDDEN),
            ("mlp.down_proj", HIDDEN, INNER),
        ];
        shapes.extend(
            parts.map(|(part, rows, columns)| {
                (format!("model.layers.{layer}.{part}"), rows, columns)
            }),
        );
    }
    let (mut rng, mut tensors, mut stored) =
        (fastrand::Rng::with_seed(7), HashMap::new(), Vec::new());
    for (name, rows, columns) in shapes {
        let tensor = Array2::from_shape_simple_fn((rows, columns), || {
            bf16::from_f64(rng.f64() - 0.5 + f64::from(rows == 1))
        });
        let shape = if rows == 1 { vec![columns] } else { vec![rows, columns] };
        stored.push((
            format!("{name}.weight"),
            shape,
            Vec::from_iter(tensor.iter().flat_map(|it| it.to_le_bytes())),
        ));
        tensors.insert(name, tensor.mapv(bf16::to_f64));
    }
    let views = stored.iter().map(|(name, shape, bytes)| {
        (name, TensorView::new(Dtype::BF16, shape.clone(), bytes).unwrap())
    });
    let mut config = json!({
        "model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": HIDDEN, "intermediate_size": INNER,
        "num_hidden_layers": LAYERS, "num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS,
        "max_position_embeddings": CONTEXT, "rms_norm_eps": 1e-5, "rope_theta": 100,
    });
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    fs::write(folder.join("model.safetensors"), serialize(views, None).unwrap()).unwrap();
    tensors
}
