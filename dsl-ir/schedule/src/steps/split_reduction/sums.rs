//! Whether a loop carries only plain sums: each iteration adds terms that depend on no carried
//! value, and nothing else sees a sum until the loop ends.

use tilewright_ir::{Kernel, Loop, NodeId, Op};

use crate::schedule::Chain;

/// Why a loop cannot be split, and a fix.
pub(super) type Obstacle = (String, &'static str);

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
    for (place, &sum) in split.body.params.iter().enumerate() {
        let chain = Chain::of(kernel, &uses, nest[nest.len() - 1], place);
        if chain.is_none_or(|chain| chain.is_read || chain.scaling.is_some()) {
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
