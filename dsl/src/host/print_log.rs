//! Shows what a kernel printed into a GPU's log.

use tilewright_cpu::scalar::{Format, raw};
use tilewright_gpu::{PrintFormats, PrintedValue};

pub(super) fn print(formats: &PrintFormats, log: &[u64]) {
    let printed = formats.read(log, &|value| {
        let PrintedValue { dtype, debug, width, precision, .. } = *value;
        let (mut text, format) = (String::new(), Format { debug, width, precision });
        raw::print(&mut text, format, dtype, &value.shape, &value.elements)
            .expect("a string has room");
        text
    });
    printed.lines.iter().for_each(|line| println!("{line}"));
    if printed.overflowed {
        eprintln!("the kernel printed more than the GPU's log holds; later lines were lost");
    }
}
