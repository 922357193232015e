//! Matrix instructions. Each is defined by its row in the target's table, and by nothing else here.

use tilewright_cpu::scalar::raw;
use tilewright_gpu::ir::{Expr, Form, Op, SharedMatrix};
use tilewright_ir::{DType, MatrixInstruction, Spread};

use crate::clock::{Access, Agent, SEVERAL};
use crate::hazard::Checked;
use crate::memory::{Memory, Space};
use crate::subgroup::Subgroup;
use crate::value::Value;

/// An operand by its own axis and then by the depth.
type Operand = Vec<f64>;

/// The position along one side of a fragment that `lane` holds in `register`.
fn position(Spread { run, lanes, stride }: Spread, lane: usize, register: usize) -> usize {
    let [run, lanes, stride] = [run, lanes, stride].map(|it| it as usize);
    register % run + (lane / stride % lanes + register / run * lanes) * run
}

/// What the instruction makes of an operand's element. It sees only the TF32 part of an `f32`.
fn numbers(dtype: DType) -> impl Fn(u64) -> f64 {
    let (widen, kept) =
        (raw::cast(dtype, DType::F64), if dtype == DType::F32 { !0x1fff } else { u64::MAX });
    move |bits| f64::from_bits(widen(bits & kept, 0, 0))
}

/// `sum`, plus the product of one row of `left` and one of `right`.
fn add_product(
    it: &MatrixInstruction,
    sum: u64,
    (left, row): (&Operand, usize),
    (right, column): (&Operand, usize),
) -> u64 {
    let depth = it.depth as usize;
    let product: f64 =
        left[row * depth..][..depth].iter().zip(&right[column * depth..]).map(|(a, b)| a * b).sum();
    match it.operands.dot_result() {
        Some(DType::I32) => (sum as u32).wrapping_add(product as i64 as u32).into(),
        Some(DType::F64) => (f64::from_bits(sum) + product).to_bits(),
        _ => ((f64::from(f32::from_bits(sum as u32)) + product) as f32).to_bits().into(),
    }
}

/// Where in shared memory a swizzled row of `row_bytes` has the byte that would be at `address`.
pub fn swizzled(address: u64, row_bytes: u32) -> u64 {
    address ^ (address >> 7 & (u64::from(row_bytes) / 16 - 1)) << 4
}

impl<'a> Subgroup<'a> {
    pub fn load_matrices(
        &mut self,
        is_transposed: bool,
        results: &[Expr],
        rows: (Space, &Value),
        memory: &mut Memory<'_>,
    ) -> Checked {
        let ((space, addresses), ty) = (rows, results[0].ty());
        for (matrix, result) in results.iter().enumerate() {
            let mut words = Vec::new();
            for (place, lane) in (0..ty.width() as usize)
                .flat_map(|place| (0..self.lanes).map(move |lane| (place, lane)))
            {
                let (across, along) = (lane / 4, lane % 4 * ty.width() as usize + place);
                let (row, column) = if is_transposed { (along, across) } else { (across, along) };
                let start = addresses.at(8 * matrix + row);
                memory.check_alignment(space, start, 16)?;
                let address = start.wrapping_add(column as u64 * ty.dtype.bytes());
                words.push(memory.touch(space, address, None, self.by(Agent::Threads, lane))?);
            }
            *self.own_register(result)? = Value::Lanes(words.into());
        }
        Ok(())
    }

    /// Reads the opaque `fragment`, or with `writes` writes it, at a uniform address with `strides`.
    pub fn move_fragment(
        &mut self,
        fragment: &Expr,
        (space, start): (Space, u64),
        strides: [u32; 2],
        writes: bool,
        memory: &mut Memory<'_>,
    ) -> Checked {
        let Form::Fragment(rows, columns) = fragment.ty().form else {
            unreachable!("it is verified")
        };
        let (held, mut all) = (self.own_register(fragment)?.clone(), Vec::new());
        for place in 0..rows * columns {
            let offset = u64::from(place / columns * strides[0] + place % columns * strides[1])
                * fragment.dtype().bytes();
            let (written, by) = (
                writes.then(|| held.at(place as usize)),
                self.by(Agent::Threads, place as usize % self.lanes),
            );
            all.push(memory.touch(space, start.wrapping_add(offset), written, by)?);
        }
        if !writes {
            *self.own_register(fragment)? = Value::Lanes(all.into());
        }
        Ok(())
    }

    /// The operand with `size` positions along its own axis that the lanes' `words` hold.
    fn gather(
        &self,
        it: &MatrixInstruction,
        [own, along]: [Spread; 2],
        size: u32,
        words: &[Value],
    ) -> Operand {
        let (count, per_word, depth) =
            ((size / own.lanes) as usize, it.per_word() as usize, it.depth as usize);
        let (mut operand, number) = (vec![0.0; size as usize * depth], numbers(it.operands));
        for (index, word) in words.iter().enumerate() {
            for (place, lane) in
                (0..per_word).flat_map(|place| (0..self.lanes).map(move |lane| (place, lane)))
            {
                let (row, inner) = (
                    position(own, lane, index % count),
                    position(along, lane, index / count * per_word + place),
                );
                operand[row * depth + inner] = number(word.at(place * self.lanes + lane));
            }
        }
        operand
    }

    pub fn multiply(
        &mut self,
        it: &MatrixInstruction,
        sums: &[Expr],
        operands: &[Value],
    ) -> Checked {
        let ([rows, columns, depth], lanes) =
            ([it.rows, it.columns, it.depth].map(|it| it as usize), self.lanes);
        let Some(fragments) = it.fragments else {
            let number = numbers(it.operands);
            let left = Vec::from_iter((0..rows * depth).map(|place| number(operands[0].at(place))));
            let right = Vec::from_iter(
                (0..columns * depth)
                    .map(|place| number(operands[1].at(place % depth * columns + place / depth))),
            );
            let held = self.own_register(&sums[0])?;
            *held = Value::from_fn(rows * columns, |at| {
                add_product(it, held.at(at), (&left, at / columns), (&right, at % columns))
            });
            return Ok(());
        };
        let (left, right) = operands.split_at(operands.len() * rows / (rows + columns));
        let (left, right) = (
            self.gather(it, fragments.left, it.rows, left),
            self.gather(it, fragments.right, it.columns, right),
        );
        let ([along_rows, along_columns], per_row) =
            (fragments.sums, columns / fragments.sums[1].lanes as usize);
        for (index, sum) in sums.iter().enumerate() {
            let held = self.own_register(sum)?;
            *held = Value::from_fn(lanes, |lane| {
                let (row, column) = (
                    position(along_rows, lane, index / per_row),
                    position(along_columns, lane, index % per_row),
                );
                add_product(it, held.at(lane), (&left, row), (&right, column))
            });
        }
        Ok(())
    }

    /// The positions `own` of an operand that a warpgroup's product reads at `start`, some chunks on.
    fn read_shared_matrix(
        &self,
        it: &MatrixInstruction,
        (matrix, address, start): (SharedMatrix, &Expr, &[Value]),
        own: std::ops::Range<u32>,
        memory: &mut Memory<'_>,
    ) -> Checked<Operand> {
        let (space @ Space::Shared(buffer), number) = (Space::of(address), numbers(it.operands))
        else {
            unreachable!("it is verified")
        };
        let (base, size) = (memory.locate(buffer, 0, 0)?, it.operands.bytes() as u32);
        let (start, (by, clock)) = (
            base.wrapping_add(start[0].at(0)).wrapping_add(16 * start[1].at(0)),
            self.by(Agent::Products, 0),
        );
        let element = |(own, inner): (u32, u32)| {
            let (row, byte) =
                if matrix.is_transposed { (inner, own * size) } else { (own, inner * size) };
            let offset = byte / matrix.row_bytes * matrix.panel_bytes
                + row * matrix.row_bytes
                + byte % matrix.row_bytes;
            let address =
                swizzled(start.wrapping_add(offset.into()), matrix.row_bytes).wrapping_sub(base);
            memory
                .touch(space, address, None, (Access { thread: SEVERAL, ..by }, clock))
                .map(&number)
        };
        own.flat_map(|own| (0..it.depth).map(move |inner| (own, inner))).map(element).collect()
    }

    /// This subgroup's rows of a warpgroup's product. The sums change at once, but may not be used yet.
    pub fn multiply_async(
        &mut self,
        (it, columns): (&MatrixInstruction, u32),
        (left, right): (Option<SharedMatrix>, SharedMatrix),
        sums: &'a Expr,
        (operands, values): (&[Expr], &[Value]),
        memory: &mut Memory<'_>,
    ) -> Checked {
        let (gpu, fragments, last) = (
            self.place.function.gpu,
            it.fragments.expect("a warpgroup's are known"),
            operands.len() - 2,
        );
        let first_row = self.first / gpu.subgroup % gpu.warpgroup.unwrap_or(1) * it.rows;
        let left = match left {
            Some(left) => self.read_shared_matrix(
                it,
                (left, &operands[1], &values[1..]),
                first_row..first_row + it.rows,
                memory,
            )?,
            None => self.gather(it, fragments.left, it.rows, &values[1..last]),
        };
        let right = self.read_shared_matrix(
            it,
            (right, &operands[last], &values[last..]),
            0..columns,
            memory,
        )?;
        let (Op::Vector(counter), place) = (sums.op(), &sums.operands()[0]) else {
            unreachable!("it is verified")
        };
        let ([along_rows, along_columns], adds, lanes) =
            (fragments.sums, values[0].at(0) != 0, self.lanes);
        let (rows, run) =
            ((it.rows / along_rows.lanes) as usize, (it.columns / along_columns.lanes) as usize);
        for value in counter.values() {
            self.counters.push((counter, value));
            let (index, held) = (value as usize, self.register(place)?);
            *held = Value::from_fn(lanes, |lane| {
                let row = position(along_rows, lane, index / run % rows);
                let column =
                    position(along_columns, lane, index / (rows * run) * run + index % run);
                add_product(
                    it,
                    if adds { held.at(lane) } else { 0 },
                    (&left, row),
                    (&right, column),
                )
            });
            self.counters.pop();
        }
        if let Op::Var(var) = place.op() {
            self.in_flight.retain(|(id, _)| *id != var.id);
            self.in_flight.push((var.id, self.by(Agent::Products, 0).0));
        }
        Ok(())
    }
}
