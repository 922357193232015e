//! Functions that lowering made are broken on purpose, one way at a time. The verifier or the checker
//! must say how. The passes are tested here too, since only the checker can tell that they are right.

use std::array::from_fn;

use tilewright_gpu::ir::{Expr, Function, Instruction, Kind, Op, Stmt, verify, walk};
use tilewright_gpu::{Facts, Role, check, lower};
use tilewright_ir::{Arg, DType, Definition, Target, TensorDesc};
use tilewright_schedule::apply;
use tilewright_syntax::SourceFile;

const MATMUL: &str =
    "fn matmul(a: &Tensor<f16, M, K>, b: &Tensor<f16, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let mut acc = full((m, n), 0.0f32);
        for k in tiles(K) {
            acc += a.load((m, k)).dot(b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}";
const STAGED: &str = "tile(m = 64, n = 64, k = 32), warps(m = 4), stage(a, b), swizzle(a, b)";
const PIPELINED: &str = "pipeline(k, stages = 3), tensor_cores";

const NORMALIZE: &str = "fn normalize(x: &mut Tensor<f32, M, N>) {
    for m in blocks(0..M) {
        let n = whole(N);
        let row = x.load((m, n));
        x.store((m, n), (row - row.max_over(n)) / row.sum_over(n));
    }
}";

/// A kernel of square tensors, lowered for row-major ones.
struct Subject {
    definition: Definition,
    function: Function,
    /// The IR after each pass.
    passes: Vec<(String, String)>,
}

impl Subject {
    fn new(kernel: &str, steps: &str, target: Target) -> Self {
        let source = format!("#[kernel(requires(N <= 128))] #[schedule({steps})] {kernel}");
        let definition = SourceFile::read(&source).unwrap().parse(0).unwrap().definition;
        let (kernel, mut passes) = (&definition.variants[0].kernel, Vec::new());
        let scheduled =
            apply(kernel, &definition.schedules[0], target, &check, &mut |_| ()).unwrap();
        let mut watch =
            |pass: &str, ir: &dyn std::fmt::Display| passes.push((pass.to_owned(), ir.to_string()));
        let function =
            lower(&scheduled, &Facts::row_major(&kernel.signature), Role::Kernel, &mut watch)
                .unwrap();
        Self { definition, function, passes }
    }

    fn matmul(more_steps: &str, target: Target) -> Self {
        Self::new(MATMUL, &format!("{STAGED}, {more_steps}"), target)
    }

    /// What the checker says of `function`, on tensors of 128 by 128.
    fn hazard(&self, function: &Function) -> Option<String> {
        let params = &self.definition.variants[0].kernel.signature.params;
        let mut memory = vec![vec![0u128; 128 * 128 / 4]; params.len()];
        let args = params.iter().zip(&mut memory).map(|((_, param), memory)| {
            let address = memory.as_mut_ptr().expose_provenance() as u64;
            let strides = from_fn(|axis| if axis == 0 { 128 } else { 1 });
            Arg::Tensor(TensorDesc {
                address,
                dtype: param.dtype,
                rank: 2,
                shape: [128; _],
                strides,
            })
        });
        let args = Vec::from_iter(args);
        let (_, launch) = self.definition.check_launch(&[], &args).unwrap();
        // SAFETY: the launch has passed its checks, and nothing else uses `memory`.
        unsafe { tilewright_checker::run(function, &launch, &mut []) }
            .err()
            .map(|hazard| hazard.message)
    }

    /// The function with `edit` applied to each list of statements.
    fn edited(&self, mut edit: impl FnMut(&mut Vec<Stmt>)) -> Function {
        fn within(body: &mut Vec<Stmt>, edit: &mut dyn FnMut(&mut Vec<Stmt>)) {
            body.iter_mut()
                .flat_map(|stmt| stmt.parts_mut().1)
                .for_each(|inner| within(inner, edit));
            edit(body);
        }
        let mut function = self.function.clone();
        within(&mut function.body, &mut edit);
        assert_ne!(function, self.function, "the edit found nothing to change");
        function
    }

    #[track_caller]
    fn assert_reports(&self, function: &Function, words: &str) {
        assert_eq!(self.hazard(&self.function), None);
        let message = self.hazard(function).expect("there is a hazard");
        assert!(message.contains(words), "{message}");
    }

    #[track_caller]
    fn assert_needs(&self, is_it: impl Fn(&Instruction) -> bool, words: &str) {
        let without =
            self.edited(|body| body.retain(|stmt| !stmt.instruction().is_some_and(&is_it)));
        self.assert_reports(&without, words);
    }

    /// With `edit` applied to each instruction and its operands.
    fn with_instructions(
        &self,
        mut edit: impl FnMut(&mut Instruction, &mut Vec<Expr>),
    ) -> Function {
        self.edited(|body| {
            for stmt in body {
                if let Kind::Do { instruction, operands, .. } = &mut stmt.kind {
                    edit(instruction, operands);
                }
            }
        })
    }

    fn after(&self, pass: &str) -> &str {
        &self.passes.iter().find(|(name, _)| name == pass).unwrap().1
    }
}

fn is_barrier(instruction: &Instruction) -> bool {
    matches!(instruction, Instruction::Barrier { .. })
}

#[test]
fn a_write_past_one_shared_buffer_into_the_next() {
    let subject = Subject::matmul("tensor_cores", Target::A100);
    let [a, b] = &subject.function.shared[..] else { panic!("two tiles are staged") };
    assert_eq!(a.span().end, b.span().start);
    let shifted = subject.with_instructions(|instruction, operands| {
        if matches!(instruction, Instruction::Store(_)) && *operands[0].base().op() == Op::Shared(0)
        {
            operands[0] = operands[0].offset(8);
        }
    });
    subject.assert_reports(&shifted, "byte 4096 lies outside the shared buffer `a_staged`");
}

#[test]
fn addresses_that_leave_a_tensor_or_are_misaligned() {
    let subject = Subject::matmul(PIPELINED, Target::A100);
    for (place, by, words) in [
        (1, 128, "is none of its elements"),
        (1, 1, "to `a` is misaligned"),
        (0, 2, "to `a_staged` is misaligned"),
    ] {
        let shifted = subject.with_instructions(|instruction, operands| {
            if let Instruction::CopyAsync(_) = instruction {
                operands[place] = operands[place].offset(by);
            }
        });
        subject.assert_reports(&shifted, words);
    }
}

#[test]
fn every_barrier_that_is_left_is_needed() {
    for subject in [
        Subject::matmul("tensor_cores", Target::A100),
        Subject::matmul(PIPELINED, Target::T4),
        Subject::new(NORMALIZE, "warps(n = 4)", Target::A100),
    ] {
        let mut count = 0;
        walk(&subject.function.body, &mut |stmt| {
            count += usize::from(stmt.instruction().is_some_and(is_barrier))
        });
        assert!(count > 0);
        // The last of `normalize` orders a thread's own load and store, which the tile IR cannot tell.
        for dropped in 1..=count.min(2) {
            let mut seen = 0;
            let without = subject.edited(|body| {
                body.retain(|stmt| {
                    !stmt.instruction().is_some_and(is_barrier) || {
                        seen += 1;
                        seen != dropped
                    }
                });
            });
            subject.assert_reports(&without, "");
        }
    }
}

#[test]
fn asynchronous_copies_need_their_waits() {
    let subject = Subject::matmul(PIPELINED, Target::A100);
    subject.assert_needs(|it| matches!(it, Instruction::WaitCopies(_)), "no wait");
    subject.assert_needs(|it| matches!(it, Instruction::CommitCopies), "no wait");
    let lax = subject.with_instructions(|instruction, _| {
        if let Instruction::WaitCopies(pending) = instruction {
            *pending += 1;
        }
    });
    subject.assert_reports(&lax, "no wait");
}

#[test]
fn the_async_proxy_needs_its_fences() {
    let is_fence = |it: &Instruction| *it == Instruction::ProxyFence;
    // Threads write what a warpgroup reads, and then the TMA overwrites what threads read.
    Subject::matmul(PIPELINED, Target::H100).assert_needs(is_fence, "no proxy fence");
    Subject::matmul(&format!("{PIPELINED}, tma(a, b)"), Target::RTX_5090)
        .assert_needs(is_fence, "no proxy fence");
}

#[test]
fn a_producer_and_its_consumers_need_their_mbarriers() {
    let subject =
        Subject::matmul(&format!("{PIPELINED}, tma(a, b), warp_specialize"), Target::H100);
    subject.assert_needs(|it| *it == Instruction::WaitMbarrier, "");
    subject
        .assert_needs(|it| *it == Instruction::ReleaseMbarrier, "waits for what no thread will do");
    subject.assert_needs(|it| *it == Instruction::WaitProducts(1), "no wait");
    subject.assert_needs(
        |it| *it == Instruction::WaitProducts(0),
        "while a product is still adding to it",
    );
}

#[test]
fn shared_memory_is_written_before_it_is_read() {
    let subject = Subject::matmul(PIPELINED, Target::A100);
    subject
        .assert_needs(|it| matches!(it, Instruction::CopyAsync(_)), "is read before it is written");
}

#[test]
fn a_whole_subgroup_reaches_each_barrier() {
    let subject = Subject::new(NORMALIZE, "warps(n = 4)", Target::A100);
    let divergent = subject.edited(|body| {
        for stmt in body.iter_mut().filter(|stmt| stmt.instruction().is_some_and(is_barrier)) {
            let (condition, then) = (Expr::thread().below(100), vec![stmt.clone()]);
            stmt.kind = Kind::If { condition, then, otherwise: Vec::new(), is_rare: false };
        }
    });
    subject.assert_reports(&divergent, "only part of a subgroup reaches Barrier");
}

#[test]
fn the_verifier_refuses_what_no_pass_may_leave() {
    let subject = Subject::matmul(PIPELINED, Target::A100);
    let refusal = |function: Function| verify(&function).unwrap_err();
    assert_eq!(verify(&subject.function), Ok(()));
    let undeclared = subject.edited(|body| body.retain(|stmt| !matches!(stmt.kind, Kind::Let(..))));
    assert!(refusal(undeclared).starts_with("Var("));
    let repeated = subject.edited(|body| body.extend_from_within(..));
    assert!(refusal(repeated).contains("is declared twice"));
    let mistyped = subject.with_instructions(|instruction, operands| {
        if let Instruction::Store(_) = instruction {
            operands[1] = Expr::zero(DType::I32);
        }
    });
    assert!(refusal(mistyped).starts_with("Store(Plain) cannot take"));
    let lacking = Function { gpu: Target::T4.gpu().unwrap(), ..subject.function.clone() };
    assert!(refusal(lacking).starts_with("CopyAsync(8) cannot take"));
}

#[test]
fn each_pass_does_its_part() {
    let subject = Subject::new(NORMALIZE, "warps(n = 4)", Target::A100);
    let count = |pass: &str, words: &str| subject.after(pass).matches(words).count();
    let (first, last) = ("distributing tiles to threads", "hoisting");
    assert_eq!([count(first, "print_log"), count("removing dead code", "print_log")], [1, 0]);
    assert_eq!([count(first, " at byte "), count("laying out shared memory", " at byte ")], [0, 2]);
    assert_eq!(
        [count(first, "before_writing"), count("removing barriers", "before_writing")],
        [2, 0]
    );
    assert!(count(first, "n_mine=") > 1);
    assert_eq!([count(last, "n_mine="), count(last, "let %n_mine")], [0, 1]);
}
