//! Steps that a user adds through the library.

use std::process::Command;

use cargo_tilewright::OwnStep;
use cargo_tilewright::ir::{Kernel, Op};

use super::{Project, SUMS};
use crate::finish;

const CHILD: &str = "TILEWRIGHT_TEST_CHILD";

/// Keeps the `kept`-th store only.
fn one_store(kept: usize) -> impl Fn(&mut Kernel) -> Result<(), String> {
    move |kernel| {
        let mut stores = kernel.body.nodes.clone();
        stores.retain(|&node| matches!(kernel.nodes[node].op, Op::Write { .. }));
        kernel.body.nodes.retain(|node| !stores.contains(node) || *node == stores[kept]);
        Ok(())
    }
}

fn steps() -> Vec<OwnStep> {
    vec![
        OwnStep::expanding("odd_tiles", |subject| {
            assert_eq!((subject.kernel(), subject.loops()), ("sums", vec!["m", "n"]));
            assert_eq!(subject.tensors(), ["x", "y"]);
            vec![format!("tile(m = 125, n = {})", subject.value("N").unwrap())]
        }),
        OwnStep::rewriting("nothing", |_| Ok(())),
        OwnStep::rewriting("first_half", one_store(0)),
        OwnStep::rewriting("second_half", one_store(1)),
        OwnStep::rewriting("backwards", |kernel| {
            kernel.body.nodes.reverse();
            Ok(())
        }),
    ]
}

#[test]
fn an_expansion_is_written_and_a_rewrite_is_only_checked() {
    if std::env::var_os(CHILD).is_some() {
        let line = "tune|my kernels.rs|sums|--target=trainium|--set=M=250,N=500|--budget=2|--fresh|--write";
        let words = ["own"].into_iter().chain(line.split('|')).chain(["--from=tile(m=1,n=8)"]);
        cargo_tilewright::main(words.map(Into::into), steps());
        return;
    }
    let halves = SUMS
        .replace("f32, M>", "f32, M, 2>")
        .replace("y.store(m, sum);", "y.store((m, 0), sum); y.store((m, 1), sum);");
    let project = Project::new(&halves);
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let ran = finish(child.env(CHILD, "1").current_dir(project.0.path()));
    let (text, errors) = (ran.out, ran.err);
    for (name, words) in [
        ("odd_tiles", "A step of your own"),
        ("`nothing`", "gave the original kernel's results"),
        ("`first_half`", "left unwritten"),
        ("`second_half`", "left unwritten"),
        ("`backwards`", "the verifier refuses it"),
    ] {
        assert!(
            text.lines().any(|it| it.contains(name) && it.contains(words)),
            "{text}{errors}\nlacks: {name}"
        );
    }
    assert_eq!(project.text(), halves.replace("m = 1, n = 8", "m = 125, n = 500"));
}
