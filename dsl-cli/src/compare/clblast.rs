//! CLBlast's f32 matmul, as a kernel and a schedule.
//!
//! Each of its threads owns neighbouring rows and columns of the result, and moves them in vectors
//! of a given width. So a side of each matrix is three axes here: the thread, its vectors, and the
//! elements of one.

use tilewright_ir::Target;

use super::predict::seconds;

/// The names of a configuration's parameters.
pub const PARAMETERS: [&str; 11] =
    ["MWG", "NWG", "KWG", "MDIMC", "NDIMC", "MDIMA", "NDIMB", "VWM", "VWN", "SA", "SB"];

/// One of the sides M and N.
#[derive(Clone, Copy)]
struct Side {
    threads: u32,
    /// In each thread.
    vectors: u32,
    width: u32,
    is_staged: bool,
}

pub struct Configuration {
    sides: [Side; 2],
    depth: u32,
}

impl Configuration {
    /// From the values of [`PARAMETERS`], if the menu can express them: the threads copy in the
    /// shape in which they compute, and no vector exceeds 16 bytes.
    pub fn new(values: [u32; 11]) -> Option<Self> {
        let side = |side: usize| {
            let [tile, threads, copying, width, staged] =
                [0, 3, 5, 7, 9].map(|it| values[it + side]);
            let vectors = tile.checked_div(threads.checked_mul(width)?)?;
            let is_staged = staged != 0;
            (copying == threads && width <= 4).then_some(Side {
                threads,
                vectors,
                width,
                is_staged,
            })
        };
        Some(Self { sides: [side(0)?, side(1)?], depth: values[2] })
    }

    /// The predicted seconds for square matrices, or why the compiler refuses it.
    pub fn seconds(&self, target: Target, size: i64) -> Result<f64, String> {
        let [
            Side { threads: m, vectors: i, width: u, .. },
            Side { threads: n, vectors: j, width: v, .. },
        ] = self.sides;
        let function = format!(
            "fn matmul(
                a: &Tensor<f32, K, M, {i}, {u}>,
                b: &Tensor<f32, K, N, {j}, {v}>,
                c: &mut Tensor<f32, N, {j}, {v}, M, {i}, {u}>,
            ) {{
                for (n, m) in blocks((tiles(N), tiles(M))) {{
                    let (j, v, i, u) = (whole({j}), whole({v}), whole({i}), whole({u}));
                    let mut acc = full((n, j, v, m, i, u), 0.0f32);
                    for k in tiles(K) {{
                        acc += b.load((k, n, j, v)).dot(a.load((k, m, i, u)), k);
                    }}
                    c.store((n, j, v, m, i, u), acc);
                }}
            }}"
        );
        // The timings are of an NVIDIA card.
        let warp = Target::RTX_3090.gpu().map_or(1, |gpu| gpu.subgroup);
        let warps = (m.min(warp).saturating_mul(n) / warp, m.div_ceil(warp));
        let mut steps = format!(
            "tile(m = {m}, n = {n}, k = {}), warps(n = {}, m = {}), \
             register_tile(m = 1, i = {i}, u = {u}, n = 1, j = {j}, v = {v})",
            self.depth, warps.0, warps.1
        );
        for (name, _) in ["a", "b"].iter().zip(self.sides).filter(|(_, side)| side.is_staged) {
            steps += &format!(", stage({name})");
        }
        let threads_along =
            |side: Side| (size / i64::from(side.vectors * side.width).max(1)).max(1);
        seconds(&function, &steps, target, |extent| match extent {
            "M" => threads_along(self.sides[0]),
            "N" => threads_along(self.sides[1]),
            _ => size,
        })
    }
}
