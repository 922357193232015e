//! Finds out what the macro needs to know about the build in which it runs.

use std::path::Path;
use std::{env, fs};

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use tilewright_ir::Definition;
use tilewright_ir::precompiled::{FINGERPRINTS_VARIABLE, fingerprint, precompiled_variable};

const CRATE: &str = "tilewright";

/// The path of the crate that generated code calls, under the name that the user gave it.
///
/// That name is read from the command line of the compiler, in whose process a macro runs. Unlike a
/// manifest, it is exact under any build system, and needs no TOML parser in every user's build.
pub(crate) fn tilewright() -> TokenStream {
    thread_local! {
        static NAME: String = {
            let words = env::args_os().map(|word| word.to_string_lossy().into_owned());
            let words = words.flat_map(|word| match word.strip_prefix('@').map(fs::read_to_string) {
                Some(Ok(file)) => file.lines().map(str::to_owned).collect(),
                _ => vec![word],
            });
            name_among(&Vec::from_iter(words)).to_owned()
        };
    }
    let name = NAME.with(|name| Ident::new(name, Span::call_site()));
    quote!(::#name)
}

/// The `NAME` of `--extern NAME=path/libtilewright-HASH.rlib`.
fn name_among(words: &[String]) -> &str {
    let externs = words.windows(2).filter_map(|pair| match &*pair[0] {
        "--extern" => Some(&*pair[1]),
        _ => pair[1].strip_prefix("--extern="),
    });
    let names = externs.filter_map(|word| {
        let (name, path) = word.split_once('=')?;
        let library = Path::new(path).file_stem()?.to_str()?.split('-').next()?;
        name.rsplit(':').next().filter(|_| library.strip_prefix("lib") == Some(CRATE))
    });
    names.max_by_key(|&name| name == CRATE).unwrap_or(CRATE)
}

/// The bytes that this crate's build script compiled for `kernel` and its namesakes, or none.
pub(crate) fn precompiled(kernel: &Definition) -> TokenStream {
    let variable = precompiled_variable(&kernel.name);
    let bytes = match env::var_os(&variable) {
        Some(_) => quote!(::core::include_bytes!(::core::env!(#variable))),
        None => quote!(&[]),
    };
    let is_left_out =
        env::var(FINGERPRINTS_VARIABLE).is_ok_and(|seen| !seen.contains(&fingerprint(kernel)));
    if !is_left_out {
        return bytes;
    }
    let note = format!(
        "`{}` is not precompiled, so on a GPU it needs NVRTC. The build script reads files as text: \
         write the kernel out, with no macro or `cfg_attr`, in a file that `Build::source` covers",
        kernel.name
    );
    // On stable Rust a macro can warn only by using something deprecated. Tests are not shipped.
    quote!({
        #[cfg(not(test))]
        {
            #[deprecated(note = #note)]
            struct NotPrecompiled;
            let _ = NotPrecompiled;
        }
        #bytes
    })
}

#[cfg(test)]
mod tests {
    use super::name_among;

    #[test]
    fn the_crate_is_known_by_its_library() {
        for (line, name) in [
            ("rustc --extern tw=/d/libtilewright-1f.rmeta", "tw"),
            ("rustdoc --extern=priv:tw=libtilewright.rlib", "tw"),
            ("rustc --extern ir=/d/libtilewright_ir-1f.rlib --extern proc_macro", "tilewright"),
            (
                "rustc --extern tilewright=libtilewright-1.rlib --extern b=libtilewright-2.rlib",
                "tilewright",
            ),
            ("rust-analyzer", "tilewright"),
        ] {
            assert_eq!(name_among(&Vec::from_iter(line.split(' ').map(String::from))), name);
        }
    }
}
