//! Changes the scalars of a graph's calls between runs.

use std::sync::Arc;

use tilewright_ir::Arg;

use super::scalar_names::Namesakes;
use super::{Graph, Task};
use crate::Error;
use crate::language::Raw;

/// What a kernel's scalar parameter may be: an [`Element`](crate::Element), or a `usize`.
pub trait Scalar: Raw {}

impl<T: Raw> Scalar for T {}

/// One call of a graph, from [`Recorder::last_call`](super::Recorder::last_call).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordedCall {
    /// The identity of its recorder's home.
    pub(super) graph: u64,
    /// From 0.
    pub(super) number: usize,
}

fn misuse(message: String) -> Result<(), Error> {
    Err(Error::Usage { message })
}

impl Graph<'_> {
    /// Gives a new value to the scalar parameter called `name`, in every call that has one.
    ///
    /// # Errors
    ///
    /// If no call has it, or one refuses the value or its type. Also if the calls were recorded with
    /// different values of it, or were given such by [`set_in`](Self::set_in): they then mean
    /// different things by that name. The graph is unchanged after an error.
    pub fn set<T: Scalar>(&mut self, name: &str, value: T) -> Result<(), Error> {
        let Some(Namesakes { params, differing }) = self.scalars.get(name) else {
            return misuse(format!("no call of the graph has a scalar called `{name}`"));
        };
        if let Some([first, second]) = differing.map(|calls| calls.map(|it| self.describe(it))) {
            return misuse(format!(
                "{first} and {second} were given different values of `{name}`, so one value cannot \
                 replace both; change each with `set_in`, which takes what `Recorder::last_call` gives"
            ));
        }
        let changed = params.iter().map(|&param| self.with_scalar(param, value));
        self.replace(changed.collect::<Result<_, _>>()?)
    }

    /// Gives a new value to the scalar parameter called `name`, in `call` alone.
    ///
    /// # Errors
    ///
    /// If the call is another graph's, has no such scalar, or refuses the value or its type. The
    /// graph is then unchanged.
    pub fn set_in<T: Scalar>(
        &mut self,
        call: RecordedCall,
        name: &str,
        value: T,
    ) -> Result<(), Error> {
        let RecordedCall { graph, number } = call;
        if graph != self.home.identity {
            return misuse("that call was recorded for another graph".to_owned());
        }
        let params = self.scalars.get(name).map_or(&[][..], |it| &it.params);
        let Ok(found) = params.binary_search_by_key(&number, |&(number, _)| number) else {
            return misuse(format!("{} has no scalar called `{name}`", self.describe(number)));
        };
        let (place, task) = self.with_scalar(params[found], value)?;
        let other = params.iter().map(|&(other, _)| other).find(|&other| other != number);
        let other = other.filter(|_| task.args != self.tasks[place].args);
        self.replace(vec![(place, task)])?;
        if let Some((namesakes, other)) = self.scalars.get_mut(name).zip(other) {
            namesakes.differing.get_or_insert([other.min(number), other.max(number)]);
        }
        Ok(())
    }

    fn describe(&self, call: usize) -> String {
        format!("call {} (`{}`)", call + 1, self.tasks[self.calls[call]].kernel().name)
    }

    /// The place of a call among the tasks, and what it becomes with `value` for one argument.
    fn with_scalar<T: Scalar>(
        &self,
        (call, arg): (usize, usize),
        value: T,
    ) -> Result<(usize, Task), Error> {
        let place = self.calls[call];
        Ok((place, self.tasks[place].with_arg(arg, Arg::Scalar(T::DTYPE, value.to_raw()))?))
    }

    /// Puts each task at its place. Waits and clearings hold for any scalars, but not for any grid.
    fn replace(&mut self, changed: Vec<(usize, Task)>) -> Result<(), Error> {
        let is_alike = |(place, task): &(usize, Task)| {
            let old = &self.tasks[*place];
            task.grid == old.grid && Arc::ptr_eq(&task.scheduled, &old.scheduled)
        };
        if changed.iter().all(is_alike) {
            for (place, task) in changed {
                self.fused.take_if(|fused| !fused.update(place, &task));
                self.tasks[place] = task;
            }
            return Ok(());
        }
        let mut calls = self.tasks.clone();
        changed.into_iter().for_each(|(place, task)| calls[place] = task);
        calls.retain(|task| task.cleared().is_none());
        self.arrange(calls)
    }
}
