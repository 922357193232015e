//! What `println!` leaves in device memory.
//!
//! The device's own `printf` cannot format as Rust does, nor keep a tile on one line, so a block
//! appends raw values to a log of 64-bit words and the host formats them. The log opens with the
//! words reserved and the words that it has room for. A record holds its `println!`'s number plus
//! one, then for each value the length of each axis and the elements, with room for a full tile.

use tilewright_ir::{DType, PrintPiece};

/// The room for what one launch prints.
const WORDS: usize = 1 << 19;
pub(crate) const HEADER_WORDS: usize = 2;

/// The format of each `println!` in a kernel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PrintFormats {
    pub(crate) lines: Vec<Vec<Piece>>,
}

/// Part of a line, with the type and the sizes of its value if it has one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Piece {
    pub piece: PrintPiece,
    pub tile: Option<(DType, Vec<usize>)>,
}

/// One scalar or tile that a block printed.
#[derive(Clone, Debug)]
pub struct PrintedValue {
    /// Of the elements.
    pub dtype: DType,
    /// The length of each axis; empty for a scalar.
    pub shape: Vec<usize>,
    /// Whether it is `{:?}` and not `{}`.
    pub debug: bool,
    /// The least width of each element.
    pub width: Option<u32>,
    /// The digits after the point.
    pub precision: Option<u32>,
    /// The bits of each element, extended with zeros, in row-major order.
    pub elements: Vec<u64>,
}

/// All that a launch printed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Printed {
    /// In the order in which blocks reached them, without line ends.
    pub lines: Vec<String>,
    /// Whether later lines were lost because the log was full.
    pub overflowed: bool,
}

impl PrintFormats {
    /// What to pass to a launch. It is empty if the kernel prints nothing.
    pub fn empty_log(&self) -> Vec<u64> {
        if self.lines.is_empty() {
            return Vec::new();
        }
        let mut log = vec![0; HEADER_WORDS + WORDS];
        log[1] = WORDS as u64;
        log
    }

    /// Whether the kernel has no `println!`.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Reads a log that was downloaded after a launch. `show` formats each value.
    pub fn read(&self, log: &[u64], show: &dyn Fn(&PrintedValue) -> String) -> Printed {
        let Some((&[reserved, room], mut rest)) = log.split_first_chunk::<HEADER_WORDS>() else {
            return Printed::default();
        };
        let lines = std::iter::from_fn(|| self.read_line(&mut rest, show)).collect();
        Printed { lines, overflowed: reserved > room }
    }

    fn read_line(
        &self,
        rest: &mut &[u64],
        show: &dyn Fn(&PrintedValue) -> String,
    ) -> Option<String> {
        let number = usize::try_from(*rest.split_off_first()?).ok()?.checked_sub(1)?;
        let mut line = String::new();
        for Piece { piece, tile } in self.lines.get(number)? {
            match *piece {
                PrintPiece::Text(ref text) => line += text,
                PrintPiece::Value { debug, width, precision, .. } => {
                    let (dtype, sizes) = tile.as_ref()?;
                    let lengths = rest.split_off(..sizes.len())?.iter().zip(sizes);
                    let shape: Vec<usize> =
                        lengths.map(|(&len, &size)| size.min(len as usize)).collect();
                    let words = rest.split_off(..sizes.iter().product())?;
                    let offsets = shape.iter().zip(sizes).fold(vec![0], |rows, (&len, size)| {
                        rows.iter().flat_map(|row| row * size..row * size + len).collect()
                    });
                    let (dtype, elements) = (*dtype, offsets.iter().map(|&at| words[at]).collect());
                    line +=
                        &show(&PrintedValue { dtype, shape, debug, width, precision, elements });
                }
            }
        }
        Some(line)
    }
}
