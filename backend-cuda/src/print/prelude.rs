//! The helpers that generated code calls.
//!
//! The `.cuh` files here have a section for each. It opens with `//#` and the names that it defines,
//! and after a colon those of the earlier sections that it uses.

use std::collections::{BTreeMap, BTreeSet};

use super::syntax::C;

const PRELUDE: &str = concat!(
    include_str!("prelude.cuh"),
    "\n",
    include_str!("hopper.cuh"),
    "\n",
    include_str!("graph.cuh")
);

/// The helpers that have been called so far.
#[derive(Default)]
pub(crate) struct Helpers {
    called: BTreeSet<String>,
    /// The definitions of those that depend on an instruction's shape, by name.
    made: BTreeMap<String, String>,
}

impl Helpers {
    /// How code names a helper of the prelude.
    pub(crate) fn name(&mut self, helper: &str) -> String {
        self.called.insert(helper.to_owned());
        format!("tw::{helper}")
    }

    /// A call of one, with any arguments of its template.
    pub(super) fn call(
        &mut self,
        helper: &str,
        template: &[&dyn ToString],
        arguments: impl IntoIterator<Item = C>,
    ) -> C {
        let template = Vec::from_iter(template.iter().map(|it| it.to_string())).join(", ");
        let name = self.name(helper);
        C::call(if template.is_empty() { name } else { format!("{name}<{template}>") }, arguments)
    }

    /// Adds a helper that the prelude lacks. It may use any of the prelude's that are called too.
    pub(super) fn define(&mut self, helper: &str, definition: impl FnOnce() -> String) {
        self.made.entry(helper.to_owned()).or_insert_with(definition);
    }

    /// A translation unit of these helpers, and then `functions`.
    pub(crate) fn before(self, functions: &str) -> String {
        let mut sections: Vec<&str> = PRELUDE.split("//# ").collect();
        let (opening, mut kept) =
            (sections.remove(0), Vec::from_iter(self.made.values().map(String::as_str)));
        let mut wanted = BTreeSet::from_iter(self.called.iter().map(String::as_str));
        for (heading, text) in sections.iter().rev().filter_map(|section| section.split_once('\n'))
        {
            let (names, needs) = heading.split_once(':').unwrap_or((heading, ""));
            if names.split_whitespace().any(|name| wanted.contains(name)) {
                wanted.extend(needs.split_whitespace());
                kept.push(text.trim_end());
            }
        }
        let kept = String::from_iter(kept.iter().rev().map(|text| format!("{text}\n\n")));
        format!("{opening}{kept}}} // namespace tw\n\n{functions}")
    }
}
