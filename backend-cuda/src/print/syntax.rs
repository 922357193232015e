//! C++ expressions, with no more brackets than they need.

use std::fmt;

/// How tightly an expression binds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Choice,
    Or,
    And,
    /// `&`, `|`, `^`, `<<` and the comparisons, which are bracketed within one another.
    Relation,
    Sum,
    Product,
    Prefix,
    Atom,
}

/// An expression.
#[derive(Clone, Debug, PartialEq)]
pub struct C {
    text: String,
    level: Level,
}

impl C {
    /// A name, a call or a subscript.
    pub fn atom(text: impl ToString) -> Self {
        Self { text: text.to_string(), level: Level::Atom }
    }

    /// A number, whose sign C++ reads as an operator.
    pub fn number(text: String, is_negative: bool) -> Self {
        Self { text, level: if is_negative { Level::Prefix } else { Level::Atom } }
    }

    pub fn call(function: impl fmt::Display, arguments: impl IntoIterator<Item = Self>) -> Self {
        let arguments: Vec<String> = arguments.into_iter().map(|it| it.text).collect();
        Self::atom(format!("{function}({})", arguments.join(", ")))
    }

    fn within(&self, least: Level) -> String {
        if self.level < least { format!("({self})") } else { self.text.clone() }
    }

    pub fn binary(&self, operator: &str, right: &Self) -> Self {
        let (level, left_least, right_least) = match operator {
            "||" => (Level::Or, Level::Or, Level::And),
            "&&" => (Level::And, Level::And, Level::Relation),
            "+" | "-" => (Level::Sum, Level::Sum, Level::Product),
            "*" | "/" | "%" => (Level::Product, Level::Product, Level::Prefix),
            _ => (Level::Relation, Level::Sum, Level::Sum),
        };
        let text = format!("{} {operator} {}", self.within(left_least), right.within(right_least));
        Self { text, level }
    }

    pub fn index(&self, subscript: &Self) -> Self {
        Self::atom(format!("{}[{subscript}]", self.within(Level::Atom)))
    }

    pub fn prefix(&self, operator: &str) -> Self {
        Self { text: format!("{operator}{}", self.within(Level::Atom)), level: Level::Prefix }
    }

    pub fn cast(&self, ty: &str) -> Self {
        Self { text: format!("({ty}){}", self.within(Level::Prefix)), level: Level::Prefix }
    }

    pub fn choose(&self, then: &Self, otherwise: &Self) -> Self {
        let [condition, then, otherwise] = [self, then, otherwise].map(|it| it.within(Level::Or));
        Self { text: format!("{condition} ? {then} : {otherwise}"), level: Level::Choice }
    }

    pub fn method(&self, name: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::call(format!("{}.{name}", self.within(Level::Atom)), arguments)
    }
}

impl fmt::Display for C {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
