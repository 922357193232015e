//! The errors that loading PTX or launching a kernel can end in. What a running kernel does wrong
//! is described in `hazard`.

use std::fmt;

use crate::hazard::{Hazard, Location};

/// The outcome of running some of a kernel.
pub(crate) type Run<T> = Result<T, Error>;

/// PTX that is malformed, or that uses something the emulator does not know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The line of the PTX, from 1.
    pub line: u32,
    /// What is wrong there.
    pub message: String,
}

impl ParseError {
    pub(crate) fn new(line: u32, message: impl Into<String>) -> ParseError {
        ParseError { line, message: message.into() }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PTX line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

/// Why a call on a [`Device`](crate::Device) failed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// The PTX could not be loaded.
    Parse(ParseError),
    /// The host asked for something that the CUDA driver would refuse.
    Invalid(String),
    /// An allocation does not fit in what is left of the device's memory.
    OutOfMemory {
        /// The bytes asked for.
        requested: u64,
        /// The bytes that are free.
        available: u64,
    },
    /// The kernel did something whose result is undefined, or trapped.
    Hazard(Box<Hazard>),
    /// The kernel was still running when its instruction budget ran out.
    BudgetExceeded {
        /// The budget, in warp instructions.
        budget: u64,
        /// Where it was stopped.
        at: Box<Location>,
    },
}

impl Error {
    /// The hazard, if that is what this error is.
    pub fn hazard(&self) -> Option<&Hazard> {
        match self {
            Error::Hazard(hazard) => Some(hazard),
            _ => None,
        }
    }
}

impl From<ParseError> for Error {
    fn from(error: ParseError) -> Error {
        Error::Parse(error)
    }
}

impl From<Hazard> for Error {
    fn from(hazard: Hazard) -> Error {
        Error::Hazard(Box::new(hazard))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Parse(error) => error.fmt(f),
            Error::Invalid(message) => f.write_str(message),
            Error::OutOfMemory { requested, available } => write!(
                f,
                "the emulated device is out of memory: {requested} bytes requested, {available} free"
            ),
            Error::Hazard(hazard) => hazard.fmt(f),
            Error::BudgetExceeded { budget, at } => write!(
                f,
                "the kernel did not end within its budget of {budget} warp instructions; \
                 it was stopped at {at}. If it is not stuck, raise the budget"
            ),
        }
    }
}

impl std::error::Error for Error {}
