//! The helpers that generated code calls. The `.cuh` files here have a section for each,
//! which opens with `//#` and the names that it defines, and may use only earlier ones.

use std::collections::BTreeSet;

use super::code::identifiers;
use super::warpgroup;

const PRELUDE: &str = concat!(
    include_str!("prelude.cuh"),
    "\n",
    include_str!("hopper.cuh"),
    "\n",
    include_str!("graph.cuh")
);

/// `functions`, after the helpers that they need.
pub(crate) fn with_prelude(functions: &str) -> String {
    let called = functions.split("tw::").skip(1).filter_map(|rest| identifiers(rest).next());
    let mut wanted: BTreeSet<&str> = called.collect();
    let mut kept: Vec<String> = wanted.iter().filter_map(|name| warpgroup::helper(name)).collect();
    let mut sections: Vec<&str> = PRELUDE.split("//# ").collect();
    let opening = sections.remove(0);
    for (names, text) in sections.iter().rev().filter_map(|section| section.split_once('\n')) {
        if identifiers(names).any(|name| wanted.contains(name)) {
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            wanted.extend(code.flat_map(identifiers));
            kept.push(format!("{}\n\n", text.trim_end()));
        }
    }
    kept.reverse();
    format!("{opening}{}}} // namespace tw\n\n{functions}", kept.concat())
}
