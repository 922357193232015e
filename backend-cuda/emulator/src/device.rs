//! `Device` is the emulated GPU. A user allocates and fills its memory, and launches kernels on it.

use std::collections::HashMap;

use crate::counters::Counters;
use crate::error::Error;
use crate::exec::{self, Variables};
use crate::launch::Launch;
use crate::memory::GlobalMemory;
use crate::module::Module;
use crate::number::{from_bytes, to_bytes};

/// An emulated GPU. Launches are synchronous, and run on the calling thread.
pub struct Device {
    memory: GlobalMemory,
    /// Each module's variables are made when it is first used here.
    modules: HashMap<u64, Variables>,
    output: String,
}

impl Default for Device {
    fn default() -> Device {
        Device::with_memory(16 << 30)
    }
}

impl Device {
    /// A device with 16 GiB of memory. The host pays only for the pages that are touched.
    pub fn new() -> Device {
        Device::default()
    }

    /// A device with this many bytes of memory.
    pub fn with_memory(bytes: u64) -> Device {
        Device { memory: GlobalMemory::new(bytes), modules: HashMap::new(), output: String::new() }
    }

    /// The bytes that can still be allocated.
    pub fn available_memory(&self) -> u64 {
        self.memory.available
    }

    /// Allocates unwritten memory, aligned to 256 bytes at least, and returns its address.
    pub fn alloc(&mut self, bytes: u64) -> Result<u64, Error> {
        self.memory.alloc(bytes)
    }

    /// Allocates memory that holds a copy of `data`.
    pub fn upload(&mut self, data: &[u8]) -> Result<u64, Error> {
        let address = self.alloc(data.len() as u64)?;
        self.write(address, data).map(|()| address)
    }

    /// Frees an allocation. Its addresses are never used again.
    pub fn free(&mut self, address: u64) -> Result<(), Error> {
        self.memory.free(address)
    }

    /// Copies from the host.
    pub fn write(&mut self, address: u64, data: &[u8]) -> Result<(), Error> {
        self.written(address, data.len() as u64).map(|bytes| bytes.copy_from_slice(data))
    }

    /// Sets `bytes` bytes to `value`.
    pub fn fill(&mut self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        self.written(address, bytes).map(|bytes| bytes.fill(value))
    }

    fn written(&mut self, address: u64, bytes: u64) -> Result<&mut [u8], Error> {
        let (buffer, range) = self.memory.locate_mut(address, bytes)?;
        buffer.mark_written(range.clone());
        Ok(&mut buffer.bytes[range])
    }

    /// Copies to the host. Bytes that nothing wrote come back as `0xff`: NaN, in any float.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Error> {
        let (buffer, range) = self.memory.locate(address, into.len() as u64)?;
        buffer.read(range, into);
        Ok(())
    }

    /// The address of the first byte of a range that nothing has written, if there is one.
    pub fn first_unwritten(&self, address: u64, bytes: u64) -> Result<Option<u64>, Error> {
        let (buffer, range) = self.memory.locate(address, bytes)?;
        let start = address - range.start as u64;
        Ok(buffer.first_unwritten(range).map(|offset| start + offset as u64))
    }

    /// The address and the size of a module's `.global` or `.const` variable.
    pub fn variable(&mut self, module: &Module, name: &str) -> Result<(u64, u64), Error> {
        let data = &module.0.data;
        let missing = || Error::Invalid(format!("the module has no variable `{name}`"));
        let index = data.find(name).ok_or_else(missing)?;
        self.load(module)?;
        Ok((self.modules[&module.0.id].addresses[index], data.variables[index].bytes))
    }

    fn load(&mut self, module: &Module) -> Result<(), Error> {
        let data = &module.0.data;
        if self.modules.contains_key(&module.0.id) {
            return Ok(());
        }
        // Checking the total first leaves nothing half allocated.
        let globals = data.variables.iter().filter(|datum| datum.const_offset.is_none());
        let requested = data.const_bytes + globals.map(|datum| datum.bytes).sum::<u64>();
        if requested > self.memory.available {
            return Err(Error::OutOfMemory { requested, available: self.memory.available });
        }
        let const_bank = self.alloc(data.const_bytes)?;
        self.memory.locate_mut(const_bank, 0)?.0.read_only = true;
        let addresses = data.variables.iter().map(|datum| match datum.const_offset {
            Some(offset) => Ok(const_bank + offset),
            None => self.alloc(datum.bytes),
        });
        let addresses: Vec<u64> = addresses.collect::<Result<_, _>>()?;
        for (datum, &address) in data.variables.iter().zip(&addresses) {
            let bytes = self.written(address, datum.bytes)?;
            bytes[..datum.initial.len()].copy_from_slice(&datum.initial);
            for &(offset, target) in &datum.relocations {
                let pointer = &mut bytes[offset..offset + 8];
                to_bytes(from_bytes(pointer).wrapping_add(addresses[target]), pointer);
            }
        }
        self.modules.insert(module.0.id, Variables { const_bank, addresses });
        Ok(())
    }

    /// Runs a kernel to its end, or to its first hazard. `params` holds the parameters as
    /// [`Kernel::pack`](crate::Kernel::pack) lays them out. After an error the device can still be used, and its memory
    /// holds whatever the kernel had written.
    pub fn launch(
        &mut self,
        module: &Module,
        kernel: &str,
        launch: &Launch,
        params: &[u8],
    ) -> Result<Counters, Error> {
        let kernel = module.kernel(kernel)?;
        let refused = |fault| Error::Invalid(format!("cannot launch `{}`: {fault}", kernel.name));
        launch.check(kernel, params.len()).map_err(refused)?;
        self.load(module)?;
        let (program, variables) = (&kernel.program, &self.modules[&module.0.id]);
        exec::Grid::new(program, launch, params, variables, &mut self.memory, &mut self.output)
            .run()
    }

    /// What kernels have printed since the last call, failed launches included.
    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.output)
    }
}
