//! The PTX emulator as a driver. All work is done at once, so streams need nothing.

use std::num::NonZeroUsize;
use std::sync::Mutex;

use tilewright_emulator::{Device, Error, Launch, Module, Swizzle, TensorMap, TensorType};
use tilewright_ir::Target;

use super::{Driver, FunctionId, Grid, StreamId};
use crate::Arguments;
use crate::device::{Card, Counters, DeviceError, Result, lock};
use crate::entry::driver_codes;
use crate::nvrtc::Compiled;

pub(in crate::device) struct Emulated {
    device: Mutex<Device>,
    functions: Mutex<Vec<(Module, String)>>,
}

impl Emulated {
    pub fn open(target: Target) -> Result<(Self, Card)> {
        let gpu = target.gpu().filter(|_| target.architecture().is_some()).ok_or_else(|| {
            let what = if target.gpu().is_some() { "an NVIDIA GPU" } else { "a GPU" };
            DeviceError::Unusable(format!(
                "{target} is not {what}; name one, such as `Target::A100`, or use `Sim`"
            ))
        })?;
        let device = Device::new();
        let card = Card {
            name: format!("Emulated {}", target.name()),
            architecture: gpu.architecture,
            multiprocessors: gpu.sms,
            shared_per_block: gpu.shared_per_block,
            memory: device.available_memory(),
            driver_version: None,
        };
        Ok((Self { device: Mutex::new(device), functions: Mutex::default() }, card))
    }
}

impl From<Error> for DeviceError {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::OutOfMemory { .. } => Self::OutOfMemory(message),
            Error::Hazard(hazard) => Self::Stopped { at: Box::new(hazard.site.location), message },
            Error::BudgetExceeded { at, .. } => Self::Stopped { at, message },
            _ => Self::Unusable(format!("the emulator refused: {message}")),
        }
    }
}

impl Arguments {
    /// The bytes, with each tensor map as the emulator encodes it.
    pub fn for_emulator(&self) -> std::result::Result<Vec<u8>, Error> {
        let mut bytes = self.bytes.clone();
        for (place, map) in &self.tensor_maps {
            let (element, swizzle) = driver_codes(map.element_bytes, map.swizzle_bytes);
            let described = TensorMap {
                data_type: TensorType::from_driver(element).expect("it is the driver's code"),
                global_address: map.address,
                global_dim: map.lengths.clone(),
                global_strides: map.strides.clone(),
                box_dim: map.tile.clone(),
                element_strides: vec![1; map.tile.len()],
                swizzle: Swizzle::from_driver(swizzle).expect("it is the driver's code"),
                fill_with_nan: false,
            };
            bytes[place.clone()].copy_from_slice(&described.encode()?);
        }
        Ok(bytes)
    }
}

impl Driver for Emulated {
    fn allocate(&self, bytes: usize) -> Result<u64> {
        Ok(lock(&self.device).alloc(bytes as u64)?)
    }

    unsafe fn free(&self, address: u64) {
        drop(lock(&self.device).free(address));
    }

    unsafe fn zero(&self, _: StreamId, address: u64, bytes: usize) -> Result {
        Ok(lock(&self.device).fill(address, bytes as u64, 0)?)
    }

    unsafe fn write(&self, _: StreamId, address: u64, bytes: &[u8]) -> Result {
        Ok(lock(&self.device).write(address, bytes)?)
    }

    unsafe fn read(&self, _: StreamId, address: u64, bytes: &mut [u8]) -> Result {
        Ok(lock(&self.device).read(address, bytes)?)
    }

    fn load(&self, compiled: &Compiled, name: &str, _: u32) -> Result<FunctionId> {
        let module = Module::parse(&compiled.ptx).map_err(Error::from)?;
        let mut functions = lock(&self.functions);
        functions.push((module, name.to_owned()));
        Ok(FunctionId(functions.len() - 1))
    }

    unsafe fn launch(
        &self,
        _: StreamId,
        function: FunctionId,
        &Grid { blocks, threads, shared_bytes, budget, interleaving: seed }: &Grid,
        arguments: &Arguments,
    ) -> Result<Option<Counters>> {
        let (module, name) = lock(&self.functions)[function.0].clone();
        // From one block alone, which must not wait for another, up to several.
        let resident_blocks =
            seed.and_then(|seed| NonZeroUsize::new([5, 2, 1, 8][seed as usize % 4]));
        let launch = Launch {
            shared_bytes,
            budget,
            resident_blocks,
            seed,
            ..Launch::new(blocks, [threads, 1, 1])
        };
        Ok(Some(lock(&self.device).launch(&module, &name, &launch, &arguments.for_emulator()?)?))
    }

    fn create_stream(&self) -> Result<StreamId> {
        Ok(StreamId(0))
    }

    unsafe fn destroy_stream(&self, _: StreamId) {}

    unsafe fn wait(&self, _: StreamId, _: StreamId) -> Result {
        Ok(())
    }

    unsafe fn synchronize(&self, _: StreamId) -> Result {
        Ok(())
    }
}
