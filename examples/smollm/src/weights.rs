//! Reads `model.safetensors` onto a device, a part at a time, so that the host never holds it all.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::iter::once;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use tilewright::ndarray::{Array1, Array2, Array3, Ix1, Ix2, Ix3};
use tilewright::prelude::*;

use crate::{Config, Result};

pub const EMBEDDING: &str = "model.embed_tokens.weight";

/// An element type that weights are stored in.
pub trait Stored: Float {
    const STORED_AS: Dtype;

    fn from_bytes(bytes: &[u8]) -> Self;
}

macro_rules! stored {
    ($($type:ident $dtype:ident),*) => {$(
        impl Stored for $type {
            const STORED_AS: Dtype = Dtype::$dtype;

            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("they are one element's"))
            }
        }
    )*};
}

stored!(bf16 BF16, f16 F16, f32 F32);

/// The first axis of each part of a layer counts the layers. Large tensors get huge pages.
pub struct Weights<W> {
    pub embedding: DeviceTensor<W, Ix2>,
    pub attention_gains: DeviceTensor<f32, Ix2>,
    /// The rows for the queries, then the keys, then the values.
    pub qkv: DeviceTensor<W, Ix3>,
    pub out: DeviceTensor<W, Ix3>,
    pub mlp_gains: DeviceTensor<f32, Ix2>,
    pub gate_and_up: DeviceTensor<W, Ix3>,
    pub down: DeviceTensor<W, Ix3>,
    pub last_gain: DeviceTensor<f32, Ix1>,
    /// Unless it is the embedding.
    pub head: Option<DeviceTensor<W, Ix2>>,
}

/// An open file whose header matches its length.
pub struct WeightsFile {
    reader: BufReader<File>,
    header: Metadata,
    data_start: u64,
}

impl WeightsFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let (len, mut reader, mut prefix) = (file.metadata()?.len(), BufReader::new(file), [0; 8]);
        let truncated =
            |needed: u64| format!("it is truncated: it has {len} bytes, and needs {needed}");
        reader.read_exact(&mut prefix).map_err(|_| truncated(8))?;
        let data_start = u64::from_le_bytes(prefix).saturating_add(8);
        if data_start > len {
            return Err(format!("{}, or is no safetensors file", truncated(data_start)).into());
        }
        let header: Metadata = serde_json::from_reader(reader.by_ref().take(data_start - 8))
            .map_err(|error| format!("its header is damaged: {error}"))?;
        let needed = data_start.saturating_add(header.data_len() as u64);
        if needed > len {
            return Err(truncated(needed).into());
        }
        Ok(Self { reader, header, data_start })
    }

    pub fn dtype(&self, name: &str) -> Result<Dtype> {
        Ok(self.header.info(name).ok_or_else(|| format!("it has no tensor `{name}`"))?.dtype)
    }

    pub fn data_bytes(&self) -> usize {
        self.header.data_len()
    }

    fn append<W: Stored>(
        &mut self,
        name: &str,
        shape: &[usize],
        elements: &mut Vec<W>,
    ) -> Result<()> {
        let info = self.header.info(name).ok_or_else(|| format!("it has no tensor `{name}`"))?;
        if (info.dtype, &info.shape[..]) != (W::STORED_AS, shape) {
            let (dtype, found, wanted) = (info.dtype, &info.shape, W::STORED_AS);
            return Err(format!(
                "`{name}` is {dtype} {found:?}, but the config needs {wanted} {shape:?}"
            )
            .into());
        }
        self.reader.seek(SeekFrom::Start(self.data_start + info.data_offsets.0 as u64))?;
        let (rows, mut row) = match *shape {
            [rows, columns] => (rows, vec![0; columns * size_of::<W>()]),
            _ => (1, vec![0; shape[0] * size_of::<W>()]),
        };
        elements.reserve_exact(shape.iter().product());
        for _ in 0..rows {
            self.reader.read_exact(&mut row)?;
            elements.extend(row.chunks_exact(size_of::<W>()).map(W::from_bytes));
        }
        Ok(())
    }

    fn matrix<W: Stored>(&mut self, name: &str, rows: usize, columns: usize) -> Result<Array2<W>> {
        let mut elements = Vec::new();
        self.append(name, &[rows, columns], &mut elements)?;
        Ok(Array2::from_shape_vec((rows, columns), elements)?)
    }

    /// For each layer: the named matrices, each with its rows, one below another.
    fn stack<W: Stored>(
        &mut self,
        layers: usize,
        parts: &[(&str, usize)],
        columns: usize,
    ) -> Result<Array3<W>> {
        let mut elements = Vec::new();
        for layer in 0..layers {
            for &(part, rows) in parts {
                self.append(&name_in(layer, part), &[rows, columns], &mut elements)?;
            }
        }
        Ok(Array3::from_shape_vec((layers, elements.len() / layers / columns, columns), elements)?)
    }

    fn gains<W: Stored + Into<f64>>(
        &mut self,
        names: impl Iterator<Item = String>,
        len: usize,
    ) -> Result<Array1<f32>> {
        let mut elements = Vec::<W>::new();
        for name in names {
            self.append(&name, &[len], &mut elements)?;
        }
        Ok(elements.into_iter().map(|it| it.into() as f32).collect())
    }

    pub fn load<W: Stored + Into<f64>>(
        &mut self,
        device: &dyn Device,
        config: &Config,
    ) -> Result<Weights<W>> {
        let Config {
            vocab_size,
            hidden_size: width,
            intermediate_size: inner,
            num_hidden_layers: layers,
            ..
        } = *config;
        let [queries, keys] =
            [config.num_attention_heads, config.key_heads()].map(|it| it * config.head_size());
        if self.header.info(&name_in(layers, "mlp.up_proj")).is_some() {
            return Err(format!("it has more layers than the config's {layers}").into());
        }
        // The largest come first, while the copy on the host costs least.
        let gate_and_up = device.upload(&self.stack(
            layers,
            &[("mlp.gate_proj", inner), ("mlp.up_proj", inner)],
            width,
        )?)?;
        let embedding = device.upload(&self.matrix(EMBEDDING, vocab_size, width)?)?;
        let head = match config.tie_word_embeddings {
            true => None,
            false => Some(device.upload(&self.matrix("lm_head.weight", vocab_size, width)?)?),
        };
        let down = device.upload(&self.stack(layers, &[("mlp.down_proj", width)], inner)?)?;
        let parts =
            [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        let qkv = device.upload(&self.stack(layers, &parts, width)?)?;
        let out = device.upload(&self.stack(layers, &[("self_attn.o_proj", width)], queries)?)?;
        let last_gain =
            device.upload(&self.gains::<W>(once("model.norm.weight".to_owned()), width)?)?;
        let mut gains = |part: &str| -> Result<_> {
            let gains = self.gains::<W>((0..layers).map(|layer| name_in(layer, part)), width)?;
            Ok(device.upload(&gains.into_shape_with_order((layers, width))?)?)
        };
        let (attention_gains, mlp_gains) =
            (gains("input_layernorm")?, gains("post_attention_layernorm")?);
        Ok(Weights {
            embedding,
            attention_gains,
            qkv,
            out,
            mlp_gains,
            gate_and_up,
            down,
            last_gain,
            head,
        })
    }
}

fn name_in(layer: usize, part: &str) -> String {
    format!("model.layers.{layer}.{part}.weight")
}
