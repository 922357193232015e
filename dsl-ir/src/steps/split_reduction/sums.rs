//! Whether a loop carries only plain sums: each iteration adds terms that depend on no carried
//! value, and nothing else sees a sum until the loop ends.

use std::collections::HashMap;

use super::Obstacle;
use crate::{Arena, Kernel, Loop, MapOp, NodeId, Op, Region, ValueId};

/// Checks the last loop of `nest`, and that those around it only hand its sums on.
pub(super) fn check(kernel: &Kernel, nest: &[NodeId]) -> Result<(), Obstacle> {
    let mut loops: Vec<&Loop> = Vec::new();
    for &node in nest {
        let Op::For(looped) = &kernel.nodes[node].op else {
            return Err(("it lies in an `if`".to_owned(), "move the `if` into the loop"));
        };
        loops.push(looped);
    }
    let (uses, split) = (kernel.use_counts(), loops[loops.len() - 1]);
    if split.inits.is_empty() {
        let fix = "to share its iterations among blocks, move it into `blocks`";
        return Err(("it carries no sum".to_owned(), fix));
    }
    for (&sum, &next) in split.body.params.iter().zip(&split.body.yields) {
        if !is_plain_sum(kernel, &uses, sum, next) {
            let name = kernel.values[sum].name.as_ref();
            let name = name.map_or("a value that it carries".to_owned(), |it| format!("`{it}`"));
            let reason = format!("{name} is no plain sum, as the loop does more than add to it");
            return Err((reason, "remove this step"));
        }
    }
    for (pair, &inner) in loops.windows(2).zip(&nest[1..]) {
        let (outer, results) = (&pair[0].body, &kernel.nodes[inner].results);
        let mut handed = pair[1].inits.iter().zip(results);
        let hands_on = outer.params.len() == results.len()
            && handed.all(|(&init, &result)| {
                let mut carried = outer.params.iter().zip(&outer.yields);
                carried.any(|pair| pair == (&init, &result)) && uses[init] + uses[result] == 2
            });
        if !hands_on {
            let name = kernel.loop_name(pair[0].var);
            let reason = format!("it lies in `{name}`, which does more than hand its sums on");
            return Err((reason, "split that loop if it is a sum too, or move it into `blocks`"));
        }
    }
    Ok(())
}

/// Whether `last` is `first` plus terms, and nothing but those additions sees the sums in between.
fn is_plain_sum(
    kernel: &Kernel,
    uses: &Arena<ValueId, u32>,
    first: ValueId,
    last: ValueId,
) -> bool {
    // Each value that is `first` plus terms, with the operands through which it is.
    let mut sums: HashMap<ValueId, Vec<ValueId>> = HashMap::from([(first, Vec::new())]);
    find_sums(kernel, &kernel.body, &mut sums);
    let (mut counts, mut open) = (HashMap::new(), vec![last]);
    while let Some(value) = open.pop() {
        let Some(sources) = sums.get(&value) else { return false };
        let count = counts.entry(value).or_insert(0);
        *count += 1;
        if *count == 1 {
            open.extend(sources);
        }
    }
    // An inner loop's parameter is a sum only if the loop hands it on as one.
    let inner = kernel.loops().into_iter();
    let mut carried =
        inner.flat_map(|(node, it)| it.body.params.iter().zip(&kernel.nodes[node].results));
    let is_counted = |value: &ValueId| counts.contains_key(value);
    carried.all(|(param, result)| *param == first || !is_counted(param) || is_counted(result))
        && counts.iter().all(|(&value, &count)| uses[value] == count)
}

fn find_sums(kernel: &Kernel, region: &Region, sums: &mut HashMap<ValueId, Vec<ValueId>>) {
    for node in region.nodes.iter().map(|&node| &kernel.nodes[node]) {
        if let Op::For(inner) = &node.op {
            for (&init, &param) in inner.inits.iter().zip(&inner.body.params) {
                if sums.contains_key(&init) {
                    sums.insert(param, vec![init]);
                }
            }
        }
        node.op.regions().into_iter().for_each(|inner| find_sums(kernel, inner, sums));
        for (place, &result) in node.results.iter().enumerate() {
            let sources = match &node.op {
                Op::Map(MapOp::Add, terms) => {
                    vec![terms[usize::from(sums.contains_key(&terms[1]))]]
                }
                Op::Map(MapOp::Sub, terms) => vec![terms[0]],
                Op::Map(MapOp::MulAdd, terms) => vec![terms[2]],
                Op::Map(MapOp::Select, arms) => vec![arms[1], arms[2]],
                Op::Dot { acc: Some(acc), .. } => vec![*acc],
                Op::If { then, otherwise, .. } => vec![then.yields[place], otherwise.yields[place]],
                Op::For(inner) if sums.contains_key(&inner.inits[place]) => {
                    vec![inner.body.yields[place]]
                }
                _ => continue,
            };
            let is_sum =
                |it: &ValueId| sums.contains_key(it) && kernel.ty(*it) == kernel.ty(result);
            if sources.iter().all(is_sum) {
                sums.insert(result, sources);
            }
        }
    }
}
