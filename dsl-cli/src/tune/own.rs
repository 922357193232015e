//! A user can add steps of their own to a search, beyond those on the menu. This is the interface
//! that such a step is written against.

use std::fmt;

use tilewright_ir::{Kernel, Target, verify, words};

use super::search::Named;
use super::task::Task;
use crate::spelling::read_steps;

type Expand = dyn Fn(&Subject<'_>) -> Vec<String> + Send + Sync;
type Rewrite = dyn Fn(&mut Kernel) -> Result<(), String> + Send + Sync;

/// A step that is not on the menu, for [`main`](crate::main).
pub struct OwnStep {
    name: String,
    kind: Kind,
}

enum Kind {
    Expanding(Box<Expand>),
    #[cfg_attr(not(feature = "unstable-ir"), expect(dead_code))]
    Rewriting(Box<Rewrite>),
}

/// The launch that is being tuned.
pub struct Subject<'a>(&'a Task);

impl Subject<'_> {
    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.0.definition.name
    }

    /// The machine that it is tuned for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// The variables of its loops, from the outermost, which are those of `blocks`.
    pub fn loops(&self) -> Vec<&str> {
        let kernel = self.0.kernel();
        words::distinct(kernel.loop_vars().into_iter().map(|var| kernel.loop_name(var)))
    }

    /// The names of its tensors.
    pub fn tensors(&self) -> Vec<&str> {
        let params = self.0.kernel().signature.params.iter().map(|(_, param)| param);
        params.filter(|param| param.is_tensor()).map(|param| param.name.as_str()).collect()
    }

    /// What `--set` gave an extent that is not specialised, or an integer scalar.
    pub fn value(&self, name: &str) -> Option<i64> {
        self.0.values.get(name).copied()
    }

    /// The kernel before any step. **The IR may change in any release.**
    #[cfg(feature = "unstable-ir")]
    pub fn ir(&self) -> &Kernel {
        self.0.kernel()
    }
}

impl fmt::Debug for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subject(`{}` on {})", self.kernel(), self.target())
    }
}

impl OwnStep {
    /// A step that stands for steps of the menu. `expand` gives each way to take it as an attribute
    /// would list it, such as `tile(m = 96, n = 96), stage(a, b)`, or none where it does not apply.
    ///
    /// A search takes each as one move, and a winner that has it can be written.
    pub fn expanding(
        name: impl Into<String>,
        expand: impl Fn(&Subject<'_>) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), kind: Kind::Expanding(Box::new(expand)) }
    }

    /// A step that rewrites the IR before any other, or says why it does not apply. **The IR is
    /// unstable, and so is this.**
    ///
    /// The result must pass the verifier, and match the original kernel on `Sim`. It is tuned with
    /// the cost model and reported, but it runs nowhere else and is never written.
    #[cfg(feature = "unstable-ir")]
    pub fn rewriting(
        name: impl Into<String>,
        rewrite: impl Fn(&mut Kernel) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), kind: Kind::Rewriting(Box::new(rewrite)) }
    }
}

impl fmt::Debug for OwnStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnStep").field(&self.name).finish()
    }
}

/// What `steps` expand to.
pub fn bundles(steps: &[OwnStep], task: &Task) -> Result<Named, String> {
    let mut bundles = Vec::new();
    for OwnStep { name, kind } in steps {
        let Kind::Expanding(expand) = kind else { continue };
        for text in expand(&Subject(task)) {
            let steps =
                read_steps(&text).map_err(|reason| format!("in the step `{name}`: {reason}"))?;
            bundles.push((name.clone(), steps));
        }
    }
    Ok(bundles)
}

/// The task after each of the `steps` that rewrite, or why there is none.
pub fn rewritten<'a>(steps: &'a [OwnStep], task: &Task) -> Vec<(&'a str, Result<Task, String>)> {
    let after = |rewrite: &Rewrite| {
        let mut changed = task.clone();
        let (kernel, original) = (&mut changed.variant.kernel, task.kernel());
        rewrite(kernel)?;
        // `Sim` trusts a launch to match the signature.
        if kernel.signature != original.signature || kernel.split != original.split {
            return Err("it changes the kernel's signature".to_owned());
        }
        verify(kernel).map_err(|invalid| format!("the verifier refuses it: {invalid}"))?;
        Ok(changed)
    };
    let rewrites = steps.iter().filter_map(|step| match &step.kind {
        Kind::Rewriting(rewrite) => Some((step.name.as_str(), after(rewrite))),
        Kind::Expanding(_) => None,
    });
    rewrites.collect()
}
