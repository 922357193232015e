//! What refusals about room have in common: how they show a tile, and the smaller one that they suggest.

use tilewright_ir::limits::MAX_TILE_SIZE;
use tilewright_ir::{AxisId, AxisKind, Kernel, Type, words};

/// A tile's shape and type, such as `256x64 f16`.
pub(crate) fn show_tile(kernel: &Kernel, ty: &Type) -> String {
    let sizes: Vec<String> = ty.axes.iter().map(|&axis| kernel.size(axis).to_string()).collect();
    format!("{} {}", if sizes.is_empty() { "1".to_owned() } else { sizes.join("x") }, ty.dtype)
}

/// The least change to one size, by halving it, after which the kernel `fits`: `tile(k = 32)`.
pub(crate) fn smaller_tile(kernel: &Kernel, fits: impl Fn(&Kernel) -> bool) -> Option<String> {
    let mut tiled = kernel.live_axes();
    tiled.retain(|&axis| kernel.axes[axis].kind != AxisKind::Whole);
    let name = |axis: &AxisId| &kernel.axes[*axis].name;
    let sizes = words::distinct(tiled.iter().rev().map(|it| (name(it), kernel.axes[*it].size)));
    let mut smaller = kernel.clone();
    (1..=MAX_TILE_SIZE.ilog2()).find_map(|halvings| {
        sizes.iter().find_map(|&(halved, size)| {
            let size = Some(size? >> halvings).filter(|&size| size > 0)?;
            smaller.axes = kernel.axes.clone();
            for &same in tiled.iter().filter(|it| name(it) == halved) {
                smaller.axes[same].size = Some(size);
            }
            fits(&smaller).then(|| format!("tile({halved} = {size})"))
        })
    })
}
