//! Reads a case's arrays from NumPy's `.npy` files. npyz parses them, and this turns their elements
//! into the bytes that a kernel expects.

use std::panic::catch_unwind;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use crate::number::Format;
use crate::types::Type;

pub(super) struct Array {
    ty: Type,
    /// NumPy's name for it, such as `<f4`.
    pub dtype: String,
    pub shape: Vec<usize>,
    /// Little-endian, and in row-major order.
    pub bytes: Vec<u8>,
}

pub(super) fn parse(file: &[u8]) -> Result<Array, String> {
    // In a debug build, npyz panics on a shape whose product overflows.
    let read = catch_unwind(|| {
        let mut rest = file;
        NpyHeader::from_reader(&mut rest).map(|header| (header, rest))
    });
    let read = read.or(Err("its shape is too large"))?;
    let (header, data) = read.map_err(|error| format!("it is not a .npy file: {error}"))?;
    let unsupported = || format!("its type {} is not supported", header.dtype().descr());
    let DType::Plain(dtype) = header.dtype() else { return Err(unsupported()) };
    let ty = element_type(&dtype).ok_or_else(unsupported)?;
    let shape =
        Vec::from_iter(header.shape().iter().map(|&it| it.try_into().unwrap_or(usize::MAX)));
    let expected = shape.iter().fold(ty.bytes(), |bytes, &extent| bytes.saturating_mul(extent));
    if data.len() != expected {
        return Err(format!(
            "its shape {shape:?} needs {expected} bytes, but it has {}",
            data.len()
        ));
    }
    let mut bytes = match header.order() {
        Order::C => data.to_vec(),
        Order::Fortran => row_major(data, &header, ty.bytes()),
    };
    if dtype.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(ty.bytes()).for_each(<[u8]>::reverse);
    }
    Ok(Array { ty, dtype: dtype.to_string(), shape, bytes })
}

fn row_major(data: &[u8], header: &NpyHeader, size: usize) -> Vec<u8> {
    let element = |number: u64| {
        let axes = header.shape().iter().zip(header.strides()).rev();
        let (place, _) = axes.fold((0, number), |(place, rest), (extent, stride)| {
            (place + rest % extent * stride, rest / extent)
        });
        &data[place as usize * size..][..size]
    };
    (0..header.len()).flat_map(element).copied().collect()
}

fn element_type(dtype: &TypeStr) -> Option<Type> {
    let bits = 8 * dtype.num_bytes().filter(|size| matches!(size, 1 | 2 | 4 | 8))? as u32;
    match dtype.type_char() {
        TypeChar::Float => Format::named(&format!("f{bits}")).map(Type::Float),
        TypeChar::Int => Some(Type::Signed(bits)),
        TypeChar::Uint | TypeChar::Bool => Some(Type::Unsigned(bits)),
        // `ml_dtypes` saves its floats so.
        TypeChar::RawData => Some(Type::Bits(bits)),
        _ => None,
    }
}

impl Array {
    /// Whether its bytes are elements of `ty`.
    pub fn holds(&self, ty: Type) -> bool {
        match ty {
            Type::Float(Format::F16 | Format::F32 | Format::F64) => self.ty == ty,
            Type::Float(Format::TF32) if self.ty == Type::F32 => true,
            // NumPy lacks the other floats, so their bits are stored.
            Type::Float(_) | Type::Bits(_) => {
                [Type::Unsigned(ty.bits()), Type::Bits(ty.bits())].contains(&self.ty)
            }
            _ => self.ty == ty,
        }
    }

    /// The type to read it in, as the expected values of an output of `ty`. A reference may be
    /// computed in any float, or for integers in any integer.
    pub fn as_reference_for(&self, ty: Type) -> Option<Type> {
        match self.ty {
            _ if self.holds(ty) => Some(ty),
            Type::Float(_) => Some(self.ty),
            Type::Signed(_) | Type::Unsigned(_) if ty.is_integer() => Some(self.ty),
            _ => None,
        }
    }
}
