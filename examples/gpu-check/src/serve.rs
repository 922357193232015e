//! The life of a child process: it opens the card, runs one case or surveys the machine, and leaves
//! its answer in the mailbox.

use std::fs;
use std::path::Path;

use tilewright::Cuda;
use tilewright_tests::Outcome;

use crate::child::{ANSWER, Answer, OPENED};
use crate::options::Options;
use crate::{machine, plan};

pub fn serve(options: &Options, mailbox: &Path) -> Outcome {
    // A hung kernel must not hold the card after the supervisor is gone.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let send = |answer: Answer| Ok(fs::write(mailbox.join(ANSWER), serde_json::to_vec(&answer)?)?);
    let gpu = match Cuda::new(options.gpu) {
        Ok(gpu) => gpu,
        Err(error) => return send(Answer::NoCard(error.to_string())),
    };
    fs::write(mailbox.join(OPENED), "")?;
    let Some(name) = &options.case else { return send(machine::examine(options, &gpu)) };
    let cases = plan::chosen(options)?;
    let case = cases.iter().find(|it| it.name == *name).ok_or("there is no such case")?;
    let outcome = (case.run)(&gpu).and_then(|remark| Ok(gpu.synchronize().map(|()| remark)?));
    send(outcome.map_or_else(|why| Answer::Failed(why.to_string()), Answer::Passed))
}
