//! Small kernels as text. In a kernel that must be refused, `«` and `»` mark the offending tokens.

use tilewright_ir::Kernel;
use tilewright_syntax::{ParsedKernel, SourceFile};

/// The parameters of the kernels that [`with`] and [`looped`] write.
const PARAMS: &str = "x: &Tensor<f32, M, N>, v: &Tensor<f32, N>, half: &Tensor<f16, M, N>, \
                          ids: &Tensor<i32, N>, pos: usize, shift: i64, scale: f32, \
                          y: &mut Tensor<f32, M, N>, sums: &mut Tensor<f32, N>";

/// A kernel with these `options` and this whole `body`.
pub fn with(options: &str, body: &str) -> String {
    format!("#[kernel({options})] fn k({PARAMS}) {{ {body} }}")
}

/// A kernel that runs `body` for each tile `m` of `M`.
pub fn looped(body: &str) -> String {
    requiring("", body)
}

/// As [`looped`], under these facts.
pub fn requiring(facts: &str, body: &str) -> String {
    with(&format!("requires({facts})"), &format!("for m in blocks(tiles(M)) {{ {body} }}"))
}

/// A kernel that runs `body` for each tile `m` of `M` and `n` of `N`.
pub fn tiled(body: &str) -> String {
    looped(&format!("for n in tiles(N) {{ {body} }}"))
}

/// A module with these `items` beside a [`tiled`] kernel.
pub fn module(items: &str, body: &str) -> String {
    format!("#[kernel] mod all {{ {items} {} }}", tiled(body))
}

/// The first kernel in `source`.
pub fn parse(source: &str) -> syn::Result<ParsedKernel> {
    SourceFile::read(source)?.parse(0)
}

#[track_caller]
pub fn accept(source: &str) -> ParsedKernel {
    parse(source).unwrap_or_else(|error| panic!("{source}\nis refused: {error}"))
}

/// The IR of the first variant.
#[track_caller]
pub fn lowered(source: &str) -> Kernel {
    accept(source).definition.variants.remove(0).kernel
}

/// The one error for `source`.
#[track_caller]
pub fn error_for(source: &str) -> syn::Error {
    let Err(error) = parse(source) else { panic!("{source}\nis accepted") };
    assert_eq!(error.clone().into_iter().count(), 1, "{source}");
    error
}

/// Checks that the error for `marked` lies on the marked tokens, says `words` and offers a fix.
#[track_caller]
pub fn refuse(marked: &str, words: &str) {
    let start = marked.find('«').expect("the test marks the offending tokens");
    let end = marked.find('»').expect("the mark is closed") - '«'.len_utf8();
    let source = marked.replace(['«', '»'], "");
    let error = error_for(&source);
    let (message, span) = (error.to_string(), error.span());
    assert!(message.contains(words), "{source}\ngives: {message}\nand not: {words}");
    assert!(message.contains("\nhelp: "), "{source}\ngives no fix: {message}");
    let found = span.source_text().unwrap_or_default();
    let expected = (&source[start..end], start);
    assert_eq!((found.as_str(), span.start().column), expected, "{source}\ngives: {message}");
}

/// [`refuse`] for each case, in the kernel that `wrap` makes of it.
#[track_caller]
pub fn refuse_all(wrap: impl Fn(&str) -> String, cases: &[(&str, &str)]) {
    for (marked, words) in cases {
        refuse(&wrap(marked), words);
    }
}

/// [`accept`] for each case, in the kernel that `wrap` makes of it.
#[track_caller]
pub fn accept_all(wrap: impl Fn(&str) -> String, cases: &[&str]) {
    for case in cases {
        accept(&wrap(case));
    }
}
