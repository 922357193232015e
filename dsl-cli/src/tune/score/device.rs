//! The processor and a card are timed in the same way. This is the interface that each offers for
//! it.

use tilewright_schedule::Scheduled;

use crate::tune::data::Data;

/// What runs programs. Each is known by the place at which it was loaded.
pub trait Device {
    fn name(&self) -> String;

    /// Compiles `programs`, and gives each a place or says why it has none.
    fn load(&mut self, programs: &[&Scheduled]) -> Result<Vec<Result<usize, String>>, String>;

    /// The seconds of that many launches of the task, on data of the device's own.
    fn time(&mut self, program: usize, launches: u32) -> Result<f64, String>;

    fn run(&mut self, program: usize, data: &mut Data) -> Result<(), String>;
}
