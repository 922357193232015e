//! Cuts a long block into functions.
//!
//! All that a block calls is inlined into it. Optimising one function takes time that grows faster
//! than its length, and without optimisation each inlined call has stack of its own. So runs of
//! statements become closures, which `Isa::enter` compiles apart.

use std::collections::{BTreeSet, HashSet};

use super::code::{Code, Name, code, commas};
use super::text::{Line, Statement, Text};

/// Statements that weigh no more than this stay where they are.
pub(super) const HEAVIEST_BODY: u32 = 400;
/// Otherwise each function gets about this weight.
const WEIGHT_OF_A_PART: u32 = 120;

/// One statement, or several.
#[derive(Default)]
struct Run {
    lines: Vec<Line>,
    /// Whether it must stay in the function that it is in: it may assign a variable for the first
    /// time or leave a loop, or it has parts, under which no more frames should pile up.
    stays: bool,
    has_parts: bool,
}

impl Run {
    fn weight(&self) -> u32 {
        self.lines.iter().map(|line| line.weight).sum()
    }
}

pub(super) fn outline(text: Text) -> Text {
    let defined = text.lines.iter().filter_map(|line| line.defines.as_ref());
    let constants = defined.filter(|(_, is_mutable)| !is_mutable).map(|(name, _)| name).collect();
    Text::of(scope(&text.lines, &constants).lines)
}

/// The lines between a pair of braces, with what is too long cut up.
fn scope(lines: &[Line], constants: &HashSet<&Name>) -> Run {
    let Some(depth) = lines.first().map(|line| line.depth) else { return Run::default() };
    let mut statements = vec![Run { stays: true, ..Run::default() }];
    for group in lines.chunk_by(|a, b| a.depth > depth && b.depth > depth) {
        if group[0].depth > depth {
            let (inner, outer) = (scope(group, constants), statements.len() - 1);
            statements[outer].lines.extend(inner.lines);
            statements[outer].has_parts |= inner.has_parts;
            statements[outer].stays |= inner.has_parts;
            continue;
        }
        if let Some(kind) = group[0].starts {
            statements.push(Run { stays: kind == Statement::Pinned, ..Run::default() });
        }
        let last = statements.len() - 1;
        statements[last].lines.extend_from_slice(group);
    }
    let mut has_parts = statements.iter().any(|it| it.has_parts);
    if has_parts || statements.iter().map(Run::weight).sum::<u32>() > HEAVIEST_BODY {
        statements = gather(statements);
        has_parts |= statements.iter().any(|it| !it.stays);
        let mut live = HashSet::new();
        for run in statements.iter_mut().rev() {
            let results = step_back(&run.lines, depth, &mut live);
            if !run.stays {
                run.lines = enclose(&run.lines, depth, &results, constants);
            }
        }
    }
    Run { lines: statements.into_iter().flat_map(|it| it.lines).collect(), stays: true, has_parts }
}

/// Joins neighbours that can move into parts.
fn gather(statements: Vec<Run>) -> Vec<Run> {
    let (mut runs, mut room) = (Vec::<Run>::new(), 0);
    for statement in statements {
        let weight = statement.weight();
        match runs.last_mut().filter(|last| !last.stays && !statement.stays && weight <= room) {
            Some(last) => {
                last.lines.extend(statement.lines);
                room -= weight;
            }
            None => {
                runs.push(statement);
                room = WEIGHT_OF_A_PART.saturating_sub(weight);
            }
        }
    }
    runs
}

/// Takes `live`, the variables that are used after `lines`, back to before them. Gives those that
/// they define for later use, and whether each is `mut`.
fn step_back(lines: &[Line], depth: usize, live: &mut HashSet<Name>) -> Vec<(Name, bool)> {
    let defined = |line: &Line| line.defines.clone().filter(|_| line.depth == depth);
    let results = lines.iter().rev().filter_map(defined).filter(|(name, _)| live.remove(name));
    let mut results = Vec::from_iter(results);
    results.reverse();
    let mut own = HashSet::new();
    for line in lines {
        own.extend(defined(line).map(|(name, _)| name));
        live.extend(line.code.variables.iter().filter(|name| !own.contains(*name)).cloned());
    }
    results
}

/// `lines` as a function of its own, which gives `results`.
fn enclose(
    lines: &[Line],
    depth: usize,
    results: &[(Name, bool)],
    constants: &HashSet<&Name>,
) -> Vec<Line> {
    let own: HashSet<&Name> = lines.iter().filter_map(|it| Some(&it.defines.as_ref()?.0)).collect();
    let used = lines.iter().flat_map(|line| &line.code.variables);
    let given = BTreeSet::from_iter(used.filter(|it| constants.contains(it) && !own.contains(it)));
    let patterns = results
        .iter()
        .map(|(name, is_mutable)| code!("{}{name}", if *is_mutable { "mut " } else { "" }));
    let binding = match results {
        [] => Code::default(),
        _ => code!("let ({},) = ", commas(patterns)),
    };
    let mut part = vec![Line::new(depth, code!("{binding}isa.enter(#[inline(always)] || {{"))];
    // Copies stay in registers. What is borrowed would be read again after each store.
    part.extend(given.iter().map(|name| Line::new(depth + 1, code!("let {name} = {name};"))));
    part.extend(lines.iter().map(|line| Line { depth: line.depth + 1, ..line.clone() }));
    if !results.is_empty() {
        let names = commas(results.iter().map(|(name, _)| name));
        part.push(Line::new(depth + 1, code!("({names},)")));
    }
    part.push(Line::new(depth, code!("}});")));
    part
}
