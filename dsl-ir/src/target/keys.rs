//! The table of the figures in a target file.

use std::ops::RangeInclusive;

use super::chip::{Chip, PerType};
use crate::DType;
use crate::MachineKind::{self, Cpu, Gpu, Trainium};

/// One figure.
pub(super) struct Key {
    /// With the tables around it, as in `memory.gb_per_s`.
    pub path: String,
    pub values: RangeInclusive<u64>,
    /// Whether a file with no `base` must give it.
    pub is_required: bool,
    place: Place,
}

enum Place {
    Field(fn(&mut Chip) -> &mut u64),
    Typed(fn(&mut Chip) -> &mut PerType, DType),
}

impl Key {
    pub fn of<'a>(&self, chip: &'a mut Chip) -> &'a mut u64 {
        match self.place {
            Place::Field(field) => field(chip),
            Place::Typed(table, dtype) => &mut table(chip).0[PerType::place(dtype)],
        }
    }
}

/// The keys of a `kind` of machine, in the order in which a file lists them.
pub(super) fn keys(kind: MachineKind) -> Vec<Key> {
    let mut keys = Vec::new();
    macro_rules! figures {
        ($is_required:literal; $($($field:ident).+: $values:expr, $kinds:pat,)*) => {$(
            if matches!(kind, $kinds) {
                let path = [$(stringify!($field)),+].join(".");
                let place = Place::Field(|chip| &mut chip.$($field).+);
                keys.push(Key { path, values: $values, is_required: $is_required, place });
            }
        )*};
    }
    figures! {
        true;
        architecture: 0..=1000, Gpu,
        cores: 1..=65_536, _,
        clock_mhz: 1..=100_000, _,
        launch_ns: 0..=1_000_000_000, _,
        blocks_per_core: 1..=1024, Gpu | Trainium,
        threads_per_core: 1024..=65_536, Gpu,
        memory.gb_per_s: 1..=1_000_000, _,
        memory.latency_cycles: 0..=1_000_000, _,
        cache.kib: 1..=1 << 24, Cpu | Gpu,
        cache.bytes_per_cycle: 1..=1_000_000, Cpu | Gpu,
        cache.latency_cycles: 0..=1_000_000, Cpu | Gpu,
        scratchpad.kib: 1..=1 << 21, _,
        scratchpad.block_kib: 1..=1 << 14, Gpu,
        scratchpad.partitions: 1..=4096, Trainium,
        scratchpad.bytes_per_cycle: 1..=65_536, Cpu | Gpu,
        scratchpad.latency_cycles: 0..=1_000_000, Cpu | Gpu,
        accumulators.banks: 1..=4096, Trainium,
        accumulators.sums_per_bank: 1..=1 << 20, Trainium,
        dma.engines: 1..=4096, Trainium,
        dma.mb_per_s: 1..=1_000_000_000, Trainium,
        dma.run_overhead_bytes: 0..=1 << 20, Trainium,
        scalar.clock_mhz: 1..=100_000, Trainium,
        scalar.lanes: 1..=65_536, Gpu | Trainium,
        vector.clock_mhz: 1..=100_000, Trainium,
        vector.access_cycles: 0..=1_000_000, Trainium,
        matrix.least_columns: 1..=1 << 20, Trainium,
    }
    figures! {
        false;
        subgroup.least: 4..=128, Gpu,
        subgroup.most: 4..=128, Gpu,
        copies.asynchronous: 0..=1, Gpu,
        copies.tma: 0..=1, Gpu,
        atomics.floats: 0..=1, Gpu,
        matrix.rows: 0..=64, Gpu,
        matrix.columns: 0..=64, Gpu,
        matrix.depth: 0..=64, Gpu,
    }
    keys.extend(DType::ELEMENTS.map(|dtype| Key {
        path: format!("vector.lanes.{dtype}"),
        values: u64::from(dtype == DType::F32)..=65_536,
        is_required: dtype == DType::F32,
        place: Place::Typed(|chip| &mut chip.vector.lanes, dtype),
    }));
    let multiplied = DType::ELEMENTS.into_iter().filter(|it| it.dot_result().is_some());
    keys.extend(multiplied.filter(|_| kind != Cpu).map(|dtype| Key {
        path: format!("matrix.gflops.{dtype}"),
        values: 0..=1_000_000_000,
        is_required: false,
        place: Place::Typed(|chip| &mut chip.matrix.gflops, dtype),
    }));
    keys
}
