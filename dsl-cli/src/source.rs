//! Reads one kernel from a Rust source file, and shows errors with their source line.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use tilewright_ir::{Definition, Diagnostic, words};
use tilewright_syntax::{SourceFile, Spans};

use crate::output::{Failure, Place};

/// A kernel, with the text that it came from.
pub struct Source {
    pub definition: Definition,
    /// Its modules within the file and its name, joined by `::`.
    pub path: String,
    spans: Spans,
    file: File,
}

struct File {
    path: String,
    /// As the parser sees it: with no byte order mark, and `\n` for each line's end.
    text: String,
}

impl Source {
    /// Parses the kernel that `name` names: by its own name, or after those of its modules.
    pub fn read(path: &Path, name: &str) -> Result<Self, Failure> {
        let file = File::read(path)?;
        let found = SourceFile::read(&file.text).map_err(|error| file.failure(&error))?;
        let index = find(&Vec::from_iter(found.kernels()), name, &file.path)?;
        let kernel = found.parse(index).map_err(|error| file.failure(&error))?;
        let definition = Definition { file: file.path.clone(), ..kernel.definition };
        let path = found.kernels().nth(index).unwrap_or(name).to_owned();
        Ok(Self { definition, path, spans: kernel.spans, file })
    }

    /// The whole file, with the lines that the kernel's locations count.
    pub fn text(&self) -> &str {
        &self.file.text
    }

    pub fn failure(&self, diagnostic: &Diagnostic) -> Failure {
        self.file.failure(&self.spans.error(diagnostic))
    }
}

/// A text file, or an error that names it.
pub fn read_text(path: &Path) -> Result<String, String> {
    std::fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn find(kernels: &[&str], name: &str, file: &str) -> Result<usize, String> {
    let matching = |is_match: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..kernels.len()).filter(|&index| is_match(kernels[index])))
    };
    let mut found = matching(&|path| path == name);
    if found.is_empty() {
        found = matching(&|path| path.ends_with(&format!("::{name}")));
    }
    match found[..] {
        [only] => Ok(only),
        [] if kernels.is_empty() => Err(format!("{file} holds no `#[kernel]` outside macros")),
        [] => Err(format!("{file} has no kernel `{name}`; it has {}", words::names(kernels))),
        _ => Err(format!(
            "{file} has several kernels called `{name}`: {}; name one by its path",
            words::names(found.iter().map(|&index| kernels[index]))
        )),
    }
}

impl File {
    fn read(path: &Path) -> Result<Self, String> {
        let text = SourceFile::normalise(&read_text(path)?);
        Ok(Self { path: path.display().to_string(), text })
    }

    fn failure(&self, error: &syn::Error) -> Failure {
        let (message, span) = (error.to_string(), error.span());
        let mut lines = message.lines();
        let title = lines.next().unwrap_or_default();
        let mark = AnnotationKind::Primary.span(span.byte_range());
        let snippet = Snippet::source(&self.text).path(&self.path).annotation(mark);
        let footers = lines.map(|line| match line.strip_prefix("help: ") {
            Some(help) => Level::HELP.message(help),
            None => Level::NOTE.message(line.strip_prefix("note: ").unwrap_or(line)),
        });
        let report = Level::ERROR.primary_title(title).element(snippet).elements(footers);
        let rendered = Renderer::plain().render(&[report]);
        let (line, column) = (span.start().line, span.start().column + 1);
        let place = Place { file: self.path.clone(), line, column, rendered };
        Failure { message, place: Some(Box::new(place)) }
    }
}
