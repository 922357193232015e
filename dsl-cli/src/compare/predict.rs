//! Predicts a kernel's time from the text of its source and of its steps.

use tilewright_ir::Target;
use tilewright_model::{Problem, predict};
use tilewright_schedule::apply;
use tilewright_syntax::SourceFile;

/// The predicted seconds of the kernel `function` under `steps`, or why the compiler refuses them.
pub fn seconds(
    function: &str,
    steps: &str,
    target: Target,
    extent: impl Fn(&str) -> i64,
) -> Result<f64, String> {
    let source = format!("#[kernel] #[schedule({steps})] {function}");
    let parsed = SourceFile::read(&source).and_then(|file| file.parse(0));
    let definition = parsed.map_err(|error| error.to_string())?.definition;
    let (kernel, schedule) = (&definition.variants[0].kernel, &definition.schedules[0]);
    let problem = Problem::new(&kernel.signature, |name| Some(extent(name)))?;
    // The prediction makes the backend's checks.
    apply(kernel, schedule, target, &|_| Ok(Vec::new()), &mut |_| ())
        .and_then(|scheduled| Ok(predict(&scheduled, &problem)?.seconds))
        .map_err(|refusal| refusal.message)
}
