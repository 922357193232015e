//! Finds the scalar parameters of a graph's calls by name, so that `Graph::set` can change them
//! together.

use std::collections::HashMap;

use super::Task;

/// The scalar parameters that have one name.
#[derive(Default)]
pub(super) struct Namesakes {
    /// The number of each one's call, and its place among the arguments there. In order.
    pub params: Vec<(usize, usize)>,
    /// Two calls that have had different values. Should those come to agree, it is by chance.
    pub differing: Option<[usize; 2]>,
}

/// The scalars of `calls`, by name.
pub(super) fn by_name(calls: &[Task]) -> HashMap<&'static str, Namesakes> {
    let mut all = HashMap::<_, Namesakes>::new();
    for (number, task) in calls.iter().enumerate() {
        let params = task.kernel().signature.params.iter().map(|(_, param)| param).enumerate();
        for (place, param) in params.filter(|(_, param)| !param.is_tensor()) {
            let Namesakes { params, differing } = all.entry(&*param.name).or_default();
            params.push((number, place));
            let (first, its_place) = params[0];
            if calls[first].args[its_place] != task.args[place] {
                differing.get_or_insert([first, number]);
            }
        }
    }
    all
}
