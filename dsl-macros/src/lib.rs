//! The `#[kernel]` attribute of Tilewright. Use it through the crate `tilewright`.
//!
//! `tilewright_syntax` parses the item, and `compile` checks its schedules. `expand` then writes
//! the launch function and the module, with the signatures of `interface` and the body of
//! `written`. After an error, `stub` stands in for all of that.

mod compile;
mod expand;
mod interface;
mod stub;
mod surroundings;
mod written;

use std::panic::{AssertUnwindSafe, catch_unwind};

use proc_macro2::{Span, TokenStream};

/// Compiles a function, or each `#[kernel]` function of a module, as a tile kernel.
///
/// The function becomes one that takes a device and then its own arguments, and returns a
/// `Result`. A module of the same name holds `reference`, `reference_with`, `plan`, `cuda_source`
/// and `best_device`.
///
/// | Option | Meaning |
/// | --- | --- |
/// | `specialize(T = [f32, f16], D = [64, 128])` | One variant for each combination, chosen at launch. |
/// | `requires(N <= 4096, pos < S)` | Facts that the compiler may use, checked at launch. |
/// | `module = name` | Renames the module. |
#[proc_macro_attribute]
pub fn kernel(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (options, item) = (TokenStream::from(options), TokenStream::from(item));
    let expanded = without_panics(|| {
        let parsed = tilewright_syntax::parse(options.clone(), item.clone())?;
        expand::item(&parsed)
    });
    expanded.unwrap_or_else(|error| stub::item(&error, &options, &item)).into()
}

/// Says how a kernel runs on a target, as in
/// `#[schedule(target = sm_80, when(M >= 128), tile(m = 128, n = 128), stage(a, b))]`.
///
/// It goes below `#[kernel]`, which reads it. `cargo tilewright menu` lists the steps.
#[proc_macro_attribute]
pub fn schedule(
    _: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let message = "`#[schedule]` goes below `#[kernel]`, which reads it\n\
                   help: put `#[kernel]` first among this function's attributes";
    let error = syn::Error::new(Span::call_site(), message);
    stub::item(&error, &TokenStream::new(), &item.into()).into()
}

/// Turns a panic of the compiler into an error.
fn without_panics<T>(compile: impl FnOnce() -> syn::Result<T>) -> syn::Result<T> {
    catch_unwind(AssertUnwindSafe(compile)).unwrap_or_else(|panic| {
        let reason = panic.downcast_ref::<String>().map(String::as_str);
        let reason = reason.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
        let invalid = tilewright_ir::InvalidIr { pos: Default::default(), message: reason.into() };
        Err(syn::Error::new(Span::call_site(), tilewright_ir::Diagnostic::from(invalid)))
    })
}

#[cfg(test)]
mod tests {
    use super::without_panics;

    #[test]
    fn a_panic_becomes_an_error_with_its_reason() {
        let error = without_panics::<()>(|| panic!("index {} is odd", 7)).unwrap_err().to_string();
        assert!(error.starts_with("internal error in Tilewright: index 7 is odd"), "{error}");
    }
}
