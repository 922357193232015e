//! What a compilation gives, and the warnings and register counts that can be read from its log.

/// What one compilation gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compiled {
    /// With `.loc` directives, which follow the source's `#line` directives.
    pub ptx: String,
    /// Machine code for the architecture.
    pub cubin: Vec<u8>,
    /// The compiler's messages, with the assembler's report.
    pub log: String,
}

/// What the assembler gave one entry point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// For each thread.
    pub registers: u32,
    /// Local memory for each thread: spills, and arrays that are indexed at run time.
    pub stack_bytes: u32,
    /// Stored by the instructions that spill registers.
    pub spill_store_bytes: u32,
}

impl Compiled {
    /// The lines of the log that warn about the program. NVRTC 12's notice that the cards before
    /// sm_75 are deprecated, which no option silences, is not one of them.
    pub fn warnings(&self) -> Vec<&str> {
        let warns = |line: &&str| line.to_ascii_lowercase().contains("warning");
        self.log
            .lines()
            .filter(warns)
            .filter(|line| !line.contains("Architectures prior"))
            .collect()
    }

    /// Of each thread of the entry point called `entry`; the most there can be, if that is not told.
    pub fn registers(&self, entry: &str) -> u32 {
        self.resources(entry).map_or(u8::MAX.into(), |it| it.registers)
    }

    /// The assembler's report on the entry point called `entry`.
    pub fn resources(&self, entry: &str) -> Option<Resources> {
        let (_, report) = self.log.split_once(&format!("Compiling entry function '{entry}'"))?;
        let figure = |unit: &str| report.split_once(unit)?.0.rsplit(' ').next()?.parse().ok();
        Some(Resources {
            registers: figure(" registers")?,
            stack_bytes: figure(" bytes stack frame")?,
            spill_store_bytes: figure(" bytes spill stores")?,
        })
    }
}
