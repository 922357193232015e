//! Dots by a matrix instruction whose fragments are opaque.
//!
//! No thread can tell which elements it holds, so fragments come from shared memory and go back to
//! it. Each subgroup multiplies its part of the result from zero and stores it. Threads then read
//! the products in the result's layout, and add them to their sums.

use tilewright_ir::{AxisId, ValueId, words};
use tilewright_schedule::{Arrangement, MatrixDot};

use super::arithmetic::add;
use super::builder::Builder;
use super::operands::{Dot, Reader};
use super::point::{Offset, Point};
use super::tile::SharedTile;
use crate::ir::{Counter, Expr, Form, Instruction, Type};
use crate::layout::{Layout, SharedLayout, Threads};

impl Builder<'_> {
    /// `tiling` says which subgroup has which part of the result.
    pub fn opaque_dot(&mut self, dot: &Dot<'_>, matrix: &MatrixDot, tiling: &Layout) {
        let (cx, instruction, sum_type) = (self.cx, matrix.instruction, dot.sums.var.ty.dtype);
        let own = |value| if value == dot.operands[0] { matrix.rows } else { matrix.columns };
        let accepts = |value, layout: &SharedLayout| {
            layout.is_plain() && [own(value), dot.axis].contains(&layout.row_axis())
        };
        let padded = |order: Vec<AxisId>, bytes: u64| {
            SharedLayout::new(cx.sized(words::distinct(order)), bytes as u32, Arrangement::Padded)
        };
        let layout = |value: ValueId| {
            padded([vec![dot.axis], cx.memory_order(value)].concat(), dot.dtype.bytes())
        };
        let tiles = self.in_shared_memory_for(
            dot,
            &dot.operands,
            &Reader { accepts: &accepts, layout: &layout, is_async: false },
        );

        let layout = padded(
            [matrix.columns].into_iter().chain(tiling.axes().map(|(axis, _)| axis)).collect(),
            sum_type.bytes(),
        );
        let name = format!("{}_shared", dot.sums.var.name);
        let buffer =
            self.extend_exchange(&tiles, (name.clone(), sum_type, layout.elements().into()));
        let products = SharedTile::new(&name, buffer, layout);

        let piece =
            |axis| matrix.pieces().iter().find(|(of, _)| *of == axis).map_or(1, |(_, size)| *size);
        let counter =
            |axis| Counter { step: piece(axis), ..self.counter(axis, tiling.of(axis).registers()) };
        let loops = Vec::from_iter(tiling.axes().map(|(axis, _)| counter(axis)));
        let corner = self.point(tiling, |axis| (&counter(axis)).into());
        let step = Counter { step: instruction.depth, ..self.step_counter(dot, cx.size(dot.axis)) };
        let fragment = |dtype, [rows, columns]: [AxisId; 2]| Type {
            dtype,
            form: Form::Fragment(piece(rows), piece(columns)),
        };
        let place = |tile: &SharedTile, corner: &Point, sides: [AxisId; 2]| {
            let position =
                |axis| if axis == dot.axis { Offset::common(&step) } else { corner.parts(axis) };
            (
                sides.map(|side| tile.layout.offset(|axis| (axis == side).into())),
                tile.address(false, position),
            )
        };
        let lanes = Threads { stride: 1, count: cx.gpu.subgroup };
        let is_first = self.is_first_copy([tiling.threads(), vec![lanes]].concat());
        self.when(is_first, |this| {
            this.each(&loops, |this| {
                let sums = Expr::from(&this.declare(
                    "sums",
                    fragment(sum_type, [matrix.rows, matrix.columns]),
                    &[],
                    true,
                ));
                this.each(std::slice::from_ref(&step), |this| {
                    let sides = [
                        (&tiles[0], [matrix.rows, dot.axis]),
                        (&tiles[1], [dot.axis, matrix.columns]),
                    ];
                    let operands = sides.map(|(tile, sides)| {
                        let loaded = Expr::from(&this.declare(
                            &format!("{}_fragment", tile.name),
                            fragment(dot.dtype, sides),
                            &[],
                            false,
                        ));
                        let (strides, address) = place(tile, &corner, sides);
                        this.run_into(
                            vec![loaded.clone()],
                            Instruction::LoadFragment(strides),
                            [address],
                        );
                        loaded
                    });
                    this.run_into(vec![sums.clone()], Instruction::Multiply(instruction), operands);
                });
                let (strides, address) = place(&products, &corner, [matrix.rows, matrix.columns]);
                this.run(Instruction::StoreFragment(strides), [address, sums]);
            });
        });
        self.barrier();
        let products = self.read_shared("products", sum_type, &products, &dot.sums.layout, None);
        self.each_element(&dot.sums.layout, |this, point| {
            this.assign(&dot.sums.at(point), add(&dot.sums.at(point), &products.at(point)))
        });
    }
}
