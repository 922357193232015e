//! A piece of generated Rust, with the variables that it uses.
//!
//! `outline` must know which variables cross from one function to another. So a variable's name is a
//! [`Code`], and [`code!`], which is written as `format!` is, passes on the variables of its arguments.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

/// The name of a variable.
pub(super) type Name = Rc<str>;

thread_local! {
    /// The variables of the [`code!`] that is being formatted. A `Formatter` cannot carry them.
    static USED: RefCell<Option<Vec<Name>>> = const { RefCell::new(None) };
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Code {
    pub text: String,
    pub variables: Vec<Name>,
}

macro_rules! code {
    ($($arguments:tt)*) => {
        $crate::emit::code::Code::new(format_args!($($arguments)*))
    };
}
pub(super) use code;

impl Code {
    pub fn new(arguments: fmt::Arguments<'_>) -> Self {
        USED.set(Some(Vec::new()));
        let text = fmt::format(arguments);
        Self { text, variables: USED.take().unwrap_or_default() }
    }

    pub fn variable(name: String) -> Self {
        Self { variables: vec![name.as_str().into()], text: name }
    }

    /// `items`, with `separator` between them.
    pub fn joined(items: impl IntoIterator<Item = impl fmt::Display>, separator: &str) -> Self {
        let mut all = Self::default();
        for (place, item) in items.into_iter().enumerate() {
            let Self { text, variables } =
                code!("{}{item}", if place > 0 { separator } else { "" });
            all.text += &text;
            all.variables.extend(variables);
        }
        all
    }
}

impl From<&'static str> for Code {
    fn from(text: &'static str) -> Self {
        Self { text: text.to_owned(), variables: Vec::new() }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        USED.with_borrow_mut(|used| {
            used.iter_mut().for_each(|it| it.extend_from_slice(&self.variables))
        });
        f.write_str(&self.text)
    }
}

/// `a, b, c`.
pub(super) fn commas(items: impl IntoIterator<Item = impl fmt::Display>) -> Code {
    Code::joined(items, ", ")
}

/// `[a, b, c]`.
pub(super) fn array(items: impl IntoIterator<Item = impl fmt::Display>) -> Code {
    code!("[{}]", commas(items))
}
