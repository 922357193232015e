//! The launch's tensors, in the host's memory. Only their own elements can be touched.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::ptr;

use tilewright_gpu::ir::{Declared, Function, Parameter};
use tilewright_ir::{DType, Id, Launch, TensorDesc};

use crate::hazard::Checked;

pub struct Tensors<'a> {
    all: Vec<(Parameter, &'a Declared, Elements)>,
    log: u64,
}

/// The addresses of a tensor's elements.
struct Elements {
    span: RangeInclusive<u64>,
    /// Each of them, unless they fill the span.
    listed: Option<HashSet<u64>>,
}

impl Elements {
    fn of(tensor: &TensorDesc) -> Self {
        let (mut tensor, size) = (*tensor, tensor.dtype.bytes());
        if tensor.is_empty() {
            return Self { span: 0..=0, listed: Some(HashSet::new()) };
        }
        // A broadcast axis adds no elements.
        (0..tensor.rank)
            .filter(|&axis| tensor.strides[axis] == 0)
            .for_each(|axis| tensor.shape[axis] = 1);
        let reach = |keep: fn(i64, i64) -> i64| {
            tensor.axes().map(|(len, stride)| keep((len - 1) * stride, 0)).sum::<i64>()
        };
        let [lowest, highest] = [i64::min, i64::max]
            .map(|keep| tensor.address.wrapping_add_signed(reach(keep) * size as i64));
        let mut axes = Vec::from_iter(
            tensor.axes().filter(|&(len, _)| len > 1).map(|(len, stride)| (stride.abs(), len)),
        );
        axes.sort_unstable();
        let is_dense = axes
            .iter()
            .try_fold(1, |next, &(stride, len)| (stride == next).then_some(next * len))
            .is_some();
        let listed = (!is_dense)
            .then(|| tensor.element_addresses().into_iter().map(|it| it as u64).collect());
        Self { span: lowest..=highest, listed }
    }
}

impl<'a> Tensors<'a> {
    /// # Safety
    ///
    /// As for [`run`](crate::run).
    pub unsafe fn new(function: &'a Function, launch: &Launch<'_>, log: &'a mut [u64]) -> Self {
        let mut words = TensorDesc {
            address: 0,
            dtype: DType::U64,
            rank: 1,
            shape: [log.len() as i64; _],
            strides: [1; _],
        };
        words.address = log.as_mut_ptr().expose_provenance() as u64;
        let tensor = |parameter| match parameter {
            Parameter::Argument(param) => launch.args[param.index()].tensor(),
            Parameter::TensorMap(place) => {
                launch.args[function.assumptions.tensor_maps[place].tensor.index()].tensor()
            }
            Parameter::PrintLog => Some(&words),
            _ => None,
        };
        let all = (function.parameters.iter())
            .filter_map(|(&it, declared)| Some((it, declared, Elements::of(tensor(it)?))));
        Self { all: all.collect(), log: words.address }
    }

    /// The address of the print log.
    pub fn log(&self) -> u64 {
        self.log
    }

    /// Reads the element of `tensor` at `address`, and then with `written` writes it. It gives the
    /// old bits, and the tensor's declaration.
    pub fn touch(
        &mut self,
        tensor: Parameter,
        address: u64,
        written: Option<u64>,
    ) -> Checked<(u64, &'a Declared)> {
        let found = self.all.iter().find(|(parameter, ..)| *parameter == tensor);
        let &(_, declared, Elements { ref span, ref listed }) = found.expect("it is a tensor");
        let (name, size) = (&declared.name, declared.ty.dtype.bytes());
        let is_element = match listed {
            Some(listed) => listed.contains(&address),
            None => span.contains(&address) && (address - span.start()) & (size - 1) == 0,
        };
        if !is_element {
            let offset = address.wrapping_sub(*span.start()) as i64;
            return Err(format!(
                "byte {offset} from the lowest of `{name}` is none of its elements"
            )
            .into());
        }
        let (element, mut old) = (ptr::with_exposed_provenance_mut::<u8>(address as usize), [0; 8]);
        // SAFETY: it is an element of a tensor that is borrowed.
        unsafe { element.copy_to_nonoverlapping(old.as_mut_ptr(), size as usize) };
        if let Some(bits) = written {
            if !declared.is_mutable {
                return Err(format!("`{name}` is an input").into());
            }
            // SAFETY: the tensor is an output, which is borrowed exclusively. The bits have its type.
            unsafe { element.copy_from_nonoverlapping(bits.to_le_bytes().as_ptr(), size as usize) };
        }
        Ok((u64::from_le_bytes(old), declared))
    }
}
