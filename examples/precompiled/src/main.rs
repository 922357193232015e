//! Runs on a GPU with only its driver, and on the CPU where there is none.

use tilewright::ndarray::array;
use tilewright_precompiled::normalise;

fn main() -> Result<(), tilewright::Error> {
    let device = normalise::best_device();
    let mut x = array![[1.0, 1.0, 2.0, 4.0]];
    normalise(&device, &mut x)?;
    println!("{x} on {device:?}");
    Ok(())
}
