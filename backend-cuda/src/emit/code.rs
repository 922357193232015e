//! The lines of a function, with their indentation and their lines of Rust.

use std::collections::HashMap;
use std::fmt::Write;

#[derive(Default)]
struct Line {
    /// An empty one is left out.
    text: String,
    depth: usize,
    rust_line: Option<u32>,
    /// A name that it declares with no side effect. It is left out unless something uses that name.
    declares: Option<String>,
}

#[derive(Default)]
pub struct Code {
    lines: Vec<Line>,
    depth: usize,
    /// The line of Rust that new statements come from.
    pub rust_line: Option<u32>,
}

/// A line that can still be changed.
#[derive(Clone, Copy)]
pub struct Mark(usize);

/// The words of C++ in `text`.
pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

impl Code {
    pub fn statement(&mut self, text: impl Into<String>) -> Mark {
        let (depth, rust_line) = (self.depth, self.rust_line);
        self.lines.push(Line { text: text.into(), depth, rust_line, declares: None });
        Mark(self.lines.len() - 1)
    }

    /// A line that does nothing worth tracing to the Rust.
    pub fn plain(&mut self, text: impl Into<String>) -> Mark {
        let mark = self.statement(text);
        self.lines[mark.0].rust_line = None;
        mark
    }

    /// `const ty name = value;`, if anything comes to use it.
    pub fn constant(&mut self, ty: &str, name: &str, value: impl std::fmt::Display) {
        let declared = match ty.strip_suffix('*') {
            Some(_) => format!("{ty} const {name} = {value};"),
            None => format!("const {ty} {name} = {value};"),
        };
        self.plain(declared);
        self.drop_unless_used(name);
    }

    /// Marks the last line as one that only declares `name`.
    pub fn drop_unless_used(&mut self, name: &str) {
        self.lines.last_mut().expect("a line declares it").declares = Some(name.to_owned());
    }

    pub fn open(&mut self, header: impl std::fmt::Display) {
        self.statement(format!("{header} {{").trim_start());
        self.depth += 1;
    }

    pub fn otherwise(&mut self) {
        self.depth -= 1;
        self.plain("} else {");
        self.depth += 1;
    }

    pub fn close(&mut self) {
        self.depth -= 1;
        self.plain("}");
    }

    pub fn text_at(&mut self, mark: Mark) -> &mut String {
        &mut self.lines[mark.0].text
    }

    pub fn append(&mut self, mut other: Self) {
        self.lines.append(&mut other.lines);
    }

    /// Drops the declarations that nothing uses, and counts the uses of each remaining name.
    pub fn prune(&mut self) -> HashMap<String, usize> {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for line in self.lines.iter_mut().rev() {
            if line.declares.as_ref().is_some_and(|name| !uses.contains_key(name)) {
                line.text.clear();
            }
            for word in identifiers(&line.text) {
                match uses.get_mut(word) {
                    Some(count) => *count += 1,
                    None => drop(uses.insert(word.to_owned(), 1)),
                }
            }
        }
        uses
    }

    /// The text of a function's body, with `#line` directives that point into `file`.
    pub fn render(&self, file: &str) -> String {
        let printable = file.chars().map(|c| if c.is_control() || c == '"' { '?' } else { c });
        let mut file = Some(printable.collect::<String>().replace('\\', "/"));
        let (mut text, mut presumed) = (String::new(), None);
        for line in self.lines.iter().filter(|line| !line.text.is_empty()) {
            if let Some(wanted) = line.rust_line.filter(|&wanted| Some(wanted) != presumed) {
                let named = file.take().map(|file| format!(" \"{file}\"")).unwrap_or_default();
                let _ = writeln!(text, "#line {wanted}{named}");
                presumed = Some(wanted);
            }
            let _ = writeln!(text, "{}{}", "    ".repeat(line.depth + 1), line.text);
            presumed = presumed.map(|number: u32| number + 1);
        }
        text
    }
}
