//! Removes the barriers that order nothing.
//!
//! Lowering puts a barrier before every exchange through shared memory, in case some thread still
//! reads the place. Most are needless, as another barrier already lies between. This pass follows
//! what may have been accessed since the last barrier. It keeps one that precedes an exchange only if
//! some of that overlaps the exchange's buffers, and any other only if there is any.

use std::collections::BTreeSet;

use crate::ir::{Function, Instruction, Kind, Op, SharedBuffer, Stmt, walk};

/// A shared buffer by its place, or `None` for any other memory.
type Accessed = BTreeSet<Option<usize>>;

pub fn run(function: &mut Function) {
    let mut asynchronous = Accessed::from([None]);
    walk(&function.body, &mut |stmt| {
        if let Some(
            Instruction::CopyAsync(_) | Instruction::CopyTensor | Instruction::MultiplyAsync { .. },
        ) = stmt.instruction()
        {
            note_addresses(stmt, &mut asynchronous);
        }
    });
    let remover = Remover { shared: &function.shared, asynchronous };
    remover.body(&mut function.body, &mut Accessed::new(), true);
}

fn note_addresses(stmt: &Stmt, accessed: &mut Accessed) {
    stmt.walk_exprs(&mut |expr| match expr.op() {
        Op::Shared(place) => _ = accessed.insert(Some(*place)),
        Op::Parameter(_) if expr.ty().is_pointer() => _ = accessed.insert(None),
        _ => {}
    });
}

struct Remover<'a> {
    shared: &'a [SharedBuffer],
    /// What an asynchronous instruction may go on accessing until it is waited for.
    asynchronous: Accessed,
}

impl Remover<'_> {
    /// Takes `accessed` from the start of `body` to its end. Unless it `removes` barriers, it only
    /// looks ahead, and counts on none that it might come to remove.
    fn body(&self, body: &mut Vec<Stmt>, accessed: &mut Accessed, removes: bool) {
        body.retain_mut(|stmt| {
            match stmt.instruction() {
                Some(Instruction::Barrier { before_writing, .. }) => {
                    let is_certain = before_writing.is_empty();
                    let is_needed = if is_certain {
                        !accessed.is_empty()
                    } else {
                        self.collide(accessed, before_writing)
                    };
                    if is_certain || (is_needed && removes) {
                        accessed.clear();
                    }
                    return is_needed || !removes;
                }
                Some(Instruction::WaitCopies(_) | Instruction::WaitProducts(_)) => {
                    accessed.extend(&self.asynchronous);
                }
                Some(Instruction::ProxyFence | Instruction::DeviceFence) => {
                    _ = accessed.insert(None)
                }
                _ => note_addresses(stmt, accessed),
            }
            let is_loop = !matches!(stmt.kind, Kind::If { .. });
            let before = accessed.clone();
            for inner in stmt.parts_mut().1 {
                let mut within = before.clone();
                if is_loop && removes {
                    // What one iteration leaves for the next.
                    self.body(inner, &mut within, false);
                    within.extend(&before);
                }
                self.body(inner, &mut within, removes);
                accessed.extend(within);
            }
            true
        });
    }

    fn collide(&self, accessed: &Accessed, written: &[usize]) -> bool {
        let spans = accessed.iter().flatten().map(|&place| self.shared[place].span());
        let mut pairs = spans
            .flat_map(|old| written.iter().map(move |&it| (old.clone(), self.shared[it].span())));
        pairs.any(|(old, new)| old.start < new.end && new.start < old.end)
    }
}
