//! Arguments with made-up contents, in the host's memory.

use tilewright_cpu::scalar::raw;
use tilewright_ir::limits::MAX_RANK;
use tilewright_ir::{DType, Literal, TensorDesc};

/// How tensors lie in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strides {
    /// Row-major and aligned, with a gap of 16 elements after each row.
    Aligned,
    /// Row-major with no gaps, from one element past an aligned address.
    Shifted,
    /// Column-major with every other element left out, and the first axis reversed.
    Scattered,
    /// As `Aligned`, with the last two axes exchanged in memory.
    Transposed,
    /// As `Aligned`, with the last axis reversed.
    Reversed,
}

/// A tensor within a larger allocation, whose other bytes are NaN in any float.
#[derive(Clone)]
pub struct Tensor {
    pub bytes: Vec<u8>,
    /// Its address is an offset into `bytes`.
    desc: TensorDesc,
}

pub fn from_f64(value: f64, dtype: DType) -> u64 {
    raw::cast(DType::F64, dtype)(raw::literal(Literal::float(value), DType::F64), 0, 0)
}

fn to_f64(bits: u64, dtype: DType) -> f64 {
    f64::from_bits(raw::cast(dtype, DType::F64)(bits, 0, 0))
}

impl Tensor {
    pub fn new(dtype: DType, shape: &[i64], strides: Strides, seed: u64) -> Self {
        let rank = shape.len();
        let mut desc =
            TensorDesc { address: 0, dtype, rank, shape: [0; MAX_RANK], strides: [0; MAX_RANK] };
        desc.shape[..rank].copy_from_slice(shape);
        let is_aligned = !matches!(strides, Strides::Shifted | Strides::Scattered);
        let mut span = if strides == Strides::Scattered { 2 } else { 1 };
        for place in 0..rank {
            let axis = match strides {
                Strides::Scattered => place,
                Strides::Transposed if place < 2 && rank > 1 => rank - 2 + place,
                _ => rank - 1 - place,
            };
            desc.strides[axis] = span;
            span *= shape[axis].max(1);
            span += if is_aligned && place == 0 { 16 } else { 0 };
        }
        let mut first = i64::from(!is_aligned);
        if matches!(strides, Strides::Scattered | Strides::Reversed) && rank > 0 {
            let axis = if strides == Strides::Scattered { 0 } else { rank - 1 };
            first += desc.strides[axis] * (shape[axis] - 1).max(0);
            desc.strides[axis] *= -1;
        }
        desc.address = first as u64 * dtype.bytes();
        let mut tensor =
            Self { bytes: vec![0xff; (span as usize + 1) * dtype.bytes() as usize], desc };
        let mut rng = fastrand::Rng::with_seed(seed);
        tensor.fill(|_| {
            let unit = f64::from(rng.u32(..1 << 24)) / f64::from(1 << 24);
            match dtype {
                DType::Bool => unit.round(),
                DType::I8 => unit * 255.0 - 128.0,
                DType::U8 => unit * 256.0,
                // As positions, most of these are in bounds and some are not.
                _ if dtype.is_int() => (unit * 44.0 - 2.0).floor(),
                _ => unit * 2.0 - 1.0,
            }
        });
        tensor
    }

    /// Sets each element from its place in row-major order.
    pub fn fill(&mut self, mut value: impl FnMut(usize) -> f64) {
        let (dtype, size) = (self.desc.dtype, self.desc.dtype.bytes() as usize);
        for (place, offset) in self.desc.element_addresses().into_iter().enumerate() {
            let bits = from_f64(value(place), dtype).to_le_bytes();
            self.bytes[offset..offset + size].copy_from_slice(&bits[..size]);
        }
    }

    /// The tensor, if `bytes` lie at `address`.
    pub fn at(&self, address: u64) -> TensorDesc {
        TensorDesc { address: address + self.desc.address, ..self.desc }
    }

    /// Checks that `found` has the same bytes, except that floats may differ by `looseness` times
    /// their type's rounding of the largest element.
    pub fn compare(&self, found: &[u8], looseness: f64) -> Result<(), String> {
        let (dtype, size, mut found) =
            (self.desc.dtype, self.desc.dtype.bytes() as usize, found.to_vec());
        let read = |bytes: &[u8], offset: usize| {
            let mut bits = [0; 8];
            bits[..size].copy_from_slice(&bytes[offset..offset + size]);
            to_f64(u64::from_le_bytes(bits), dtype)
        };
        let offsets = self.desc.element_addresses();
        let expected = offsets.iter().map(|&offset| read(&self.bytes, offset));
        let largest =
            expected.clone().filter(|it| it.is_finite()).fold(0.0, |most, it| it.abs().max(most));
        let rounding = match dtype {
            DType::F64 => 1e-14,
            DType::F32 => 4e-6,
            DType::F16 => 2e-3,
            DType::BF16 => 16e-3,
            _ => 0.0,
        };
        for (place, (&offset, expected)) in offsets.iter().zip(expected).enumerate() {
            let value = read(&found, offset);
            let is_close = (value - expected).abs() <= looseness * rounding * largest;
            if !(is_close || value == expected || (value.is_nan() && expected.is_nan())) {
                return Err(format!("element {place} is {value}, not {expected}"));
            }
            if dtype.is_float() {
                found[offset..offset + size].copy_from_slice(&self.bytes[offset..offset + size]);
            }
        }
        match found.iter().zip(&self.bytes).position(|(found, expected)| found != expected) {
            Some(offset) => Err(format!("byte {offset} of its allocation is wrong")),
            None => Ok(()),
        }
    }
}
