//! Lists the cases that the check runs, in the order in which they start.

use std::collections::HashSet;

use tilewright::{Cuda, f16};
use tilewright_tests::{Outcome, Runner, cases};

use crate::driver::Context;
use crate::options::{Command, Options, count};
use crate::timing::{Comparison, is_emulated};
use crate::{attention, decoding, kernel_file, machine, products, risks, rows};

/// Gives what the report should say beside "ok".
type Run<'a> = Box<dyn Fn(&Cuda) -> Outcome<String> + 'a>;

/// One line of the report.
pub struct Case<'a> {
    /// It holds each option that the result depends on, since a report is resumed by name.
    pub name: String,
    /// Whether it needs the card to itself.
    pub is_timed: bool,
    pub run: Run<'a>,
}

/// Riskiest first. The timings follow the examples, so that a short run has both.
pub fn all(options: &Options) -> Vec<Case<'_>> {
    let side = count(options.sizes[0]);
    let risks = risks::ALL.iter().map(|risk| Case {
        name: format!("risks::{}_{side}", risk.name),
        is_timed: false,
        run: Box::new(move |gpu| risk.check(gpu, side)),
    });
    let shared = |case: tilewright_tests::Case| Case {
        name: case.name(),
        is_timed: false,
        run: Box::new(move |gpu| case.run(&Runner::on(gpu.clone())).map(|()| String::new())),
    };
    let (examples, rest): (Vec<_>, _) =
        cases().into_iter().partition(|it| it.group() == "examples");
    let [examples, rest] = [examples, rest].map(|cases| cases.into_iter().map(shared));
    let mut names = HashSet::new();
    let all = risks.chain(examples).chain(timed(options)).chain(rest);
    all.filter(|case| names.insert(case.name.clone())).collect()
}

fn timed(options: &Options) -> Vec<Case<'_>> {
    fn case<'a>(
        options: &'a Options,
        name: String,
        measure: impl Fn(&Cuda, &Context) -> Outcome<Comparison> + 'a,
    ) -> Case<'a> {
        let run = move |gpu: &Cuda| {
            let comparison = measure(gpu, &Context::enter(options.gpu)?)?;
            Ok(comparison.describe(is_emulated(gpu.card())))
        };
        Case { name: format!("speed::{name}"), is_timed: true, run: Box::new(run) }
    }

    let mut all = Vec::new();
    for size in options.sizes.iter().copied().map(count) {
        all.push(case(options, format!("matmul_f16_{size}"), move |gpu, context| {
            products::measure::<f16>(gpu, context, size)
        }));
        all.push(case(options, format!("matmul_f32_{size}"), move |gpu, context| {
            products::measure::<f32>(gpu, context, size)
        }));
    }
    let (heads, tokens) = (count(options.heads), count(options.tokens));
    let peer = options.triton.as_ref().map(|it| format!(" beside {it:?}")).unwrap_or_default();
    for depth in [64, 128] {
        let name = format!("attention_f16_{heads}x{tokens}x{depth}{peer}");
        all.push(case(options, name, move |gpu, context| {
            let tritons = machine::tritons(options, context)?;
            attention::measure(gpu, context, &tritons, [heads, tokens, depth])
        }));
    }
    for (kernel, name) in rows::KERNELS {
        let name = format!("{name}_f32_{}x{}", options.rows, rows::COLUMNS);
        all.push(case(options, name, move |gpu, context| {
            rows::measure(gpu, context, kernel, count(options.rows))
        }));
    }
    if let Some(folder) = &options.model {
        let name = format!("decoding_{} of {folder:?}", options.decoded);
        all.push(case(options, name, |gpu, _| {
            decoding::measure(gpu, folder, count(options.decoded))
        }));
    }
    all
}

/// The kernel file to time, or else the cases that `--only` and `--skip` leave.
pub fn chosen(options: &Options) -> Outcome<Vec<Case<'_>>> {
    if let Some(Command::Time(file)) = &options.command {
        let run = Box::new(|gpu: &Cuda| kernel_file::time(options, file, gpu));
        return Ok(vec![Case { name: kernel_file::name(file), is_timed: true, run }]);
    }
    let (Options { only, skip, .. }, mut cases) = (options, all(options));
    let matches_none = |part: &&String| !cases.iter().any(|case| case.name.contains(*part));
    if let Some(part) = only.iter().chain(skip).find(matches_none) {
        return Err(format!("no case has `{part}` in its name; --list prints them").into());
    }
    let is_in = |parts: &[String], case: &Case<'_>| parts.iter().any(|it| case.name.contains(it));
    cases.retain(|case| (only.is_empty() || is_in(only, case)) && !is_in(skip, case));
    if cases.is_empty() {
        return Err("--skip leaves no case".into());
    }
    Ok(cases)
}
