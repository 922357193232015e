//! Checks a call's arguments against the kernel's signature and against the device, and then starts
//! it there.

use tilewright_ir::{Arg, DType};

use super::device::Runtime;
use super::program::Call;
use super::reference::ReferenceRun;
use super::{Argument, Device, Program};
use crate::Error;

impl Program {
    /// Checks the arguments, and runs the kernel on `device`. They are `&mut` so that no other
    /// launch can write through them meanwhile.
    pub fn launch<const N: usize>(
        &'static self,
        device: &(impl Device + ?Sized),
        types: &[DType],
        arguments: &mut [Argument<'_>; N],
    ) -> Result<(), Error> {
        let (runtime, args) = (device.runtime(), arguments.each_ref().map(|a| a.arg));
        runtime.run(&self.check(Some(runtime), types, arguments, &args)?)
    }

    /// Checks the arguments as a launch does, and prepares this thread to run the body as written.
    pub fn reference<const N: usize>(
        &'static self,
        tile_sizes: &[(&str, usize)],
        types: &[DType],
        arguments: &mut [Argument<'_>; N],
    ) -> Result<ReferenceRun, Error> {
        let args = arguments.each_ref().map(|argument| argument.arg);
        ReferenceRun::start(&self.check(None, types, arguments, &args)?, tile_sizes)
    }

    /// The first GPU if it can run the kernel, and otherwise the CPU.
    pub fn best_device(&self) -> Box<dyn Device> {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = super::Cuda::new(0).ok().filter(|gpu| gpu.can_run(self)) {
            return Box::new(gpu);
        }
        Box::new(super::Cpu::new())
    }

    fn check<'a>(
        &'static self,
        runtime: Option<&dyn Runtime>,
        types: &[DType],
        arguments: &'a [Argument<'_>],
        args: &'a [Arg],
    ) -> Result<Call<'a>, Error> {
        let definition = self.definition();
        let (variant, launch) =
            definition.check_launch(types, args).map_err(|error| self.refuse(error.to_string()))?;
        let params = definition.variants[variant].kernel.signature.params.iter();
        for ((_, param), argument) in params.zip(arguments) {
            let name = &param.name;
            if param.is_mutable() && !argument.writable {
                return Err(self.refuse(format!("the output `{name}` is not borrowed mutably")));
            }
            if let Some(other) =
                argument.home.filter(|it| !runtime.is_some_and(|own| own.admits(it)))
            {
                return Err(self.refuse(format!(
                    "`{name}` lives on another device, {}; download it, and pass that array or \
                     upload it to this device",
                    other.name
                )));
            }
        }
        Ok(Call { program: self, variant, launch, arguments })
    }
}
