//! Expressions. Each has exactly the axes and the type that were asked for.

use tilewright_ir::DType::{self, BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32};

use super::{Drawing, Role, Sizes, Tile, Var, tuple};

/// What [`Drawing::within`] can bring any tile down to.
pub(super) const SMALL: f64 = 8.0;
/// The bound of integers that may have wrapped.
const WIDE: f64 = f64::MAX;

/// Each gives, for 1, 2 and 3, a value that [`rounded`] rounds alike on every device.
const FUNCTIONS: &[&str] = &[
    "exp()",
    "exp2()",
    "exp_m1()",
    "erf()",
    "sigmoid()",
    "sin()",
    "cos()",
    "tan()",
    "atan()",
    "sinh()",
    "cosh()",
    "tanh()",
    "ln()",
    "ln_1p()",
    "log2()",
    "log10()",
    "sqrt()",
    "rsqrt()",
    "cbrt()",
    "powf(1.5)",
    "atan2(2.0)",
    "hypot(2.0)",
];

/// A whole number, from an inexact one that is not near any of the steps.
fn rounded(text: &str) -> String {
    format!("({text} * 4.0 + 0.382).floor()")
}

/// The bound up to which arithmetic in `dtype` is the same in any order.
pub(super) fn exact_up_to(dtype: DType) -> f64 {
    match dtype {
        BF16 => 256.0,
        F16 => 2048.0,
        F32 | F64 => f64::from(1 << 24),
        _ => f64::INFINITY,
    }
}

pub(super) fn literal(dtype: DType, value: i32) -> String {
    match dtype {
        Bool => (value % 2 != 0).to_string(),
        U8 | U32 => format!("{}{dtype}", value.abs()),
        F16 | BF16 => format!("{dtype}::from_f32({value}.0)"),
        _ if value < 0 => format!("({value}{dtype})"),
        _ => format!("{value}{dtype}"),
    }
}

/// The type in which tiles of `dtype` are summed.
fn sum_type(dtype: DType) -> DType {
    if dtype.is_half() { F32 } else { dtype }
}

impl Tile {
    fn with(self, bound: f64, text: impl FnOnce(&str) -> String) -> Self {
        Self { text: text(&self.text), bound, ..self }
    }
}

impl Drawing<'_> {
    pub(super) fn expression(&mut self, axes: &[Var], dtype: DType, depth: u32) -> Tile {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(axes, dtype) };
        let tile = match self.rng.u32(..20) {
            0..=1 => self.leaf(axes, dtype),
            2..=7 if dtype == Bool => self.comparison(axes, depth),
            2..=7 => self.binary(axes, dtype, depth),
            8..=9 => self.unary(axes, dtype, depth),
            10..=11 => self.choice(axes, dtype, depth),
            12 => self.function(axes, depth),
            13 => self.scan(axes, dtype, depth),
            14 => {
                let other = self.dtype();
                self.expression(axes, other, depth)
            }
            _ => {
                let axis = self.folded_axis(axes);
                self.fold(axes, axis, dtype, depth)
            }
        };
        Tile { axes: axes.to_vec(), ..self.cast(tile, dtype) }
    }

    /// `tile`, made small if it may exceed `most`.
    pub(super) fn within(&mut self, tile: Tile, most: f64) -> Tile {
        let dtype = tile.dtype;
        if tile.bound <= most.max(SMALL) || dtype == Bool {
            tile
        } else if (dtype.is_float() && tile.bound.is_infinite()) || self.chance(20) {
            let least = literal(dtype, if matches!(dtype, U8 | U32) { 0 } else { -8 });
            tile.with(SMALL, |it| format!("{it}.max({least}).min({})", literal(dtype, 8)))
        } else {
            tile.with(SMALL, |it| format!("({it} % {})", literal(dtype, 7)))
        }
    }

    pub(super) fn cast(&mut self, tile: Tile, dtype: DType) -> Tile {
        if tile.dtype == dtype {
            return tile;
        }
        let tile = self.within(tile, exact_up_to(dtype));
        let bound = match dtype {
            Bool => 1.0,
            I8 | U8 => 256.0,
            U32 => WIDE,
            _ => tile.bound.min(WIDE),
        };
        Tile { dtype, ..tile.with(bound, |it| format!("{it}.cast::<{dtype}>()")) }
    }

    fn leaf(&mut self, axes: &[Var], dtype: DType) -> Tile {
        let fits = |tile: &Tile| tile.axes.iter().all(|axis| axes.contains(axis));
        let locals =
            Vec::from_iter((0..self.locals.len()).filter(|&it| fits(&self.locals[it].tile)));
        let tile = match self.rng.u32(..20) {
            0..=8 if !locals.is_empty() => {
                let local = self.pick(&locals);
                self.locals[local].is_used = true;
                self.locals[local].tile.clone()
            }
            9 if !axes.is_empty() => {
                let axis = self.pick(axes);
                let (text, bound) = (format!("{axis}.index()"), axis.extent.most().into());
                Tile { text, dtype: I64, axes: vec![axis], bound }
            }
            10 => {
                let text = format!("full({}, {})", tuple(axes), self.scalar(dtype));
                Tile { text, dtype, axes: axes.to_vec(), bound: SMALL }
            }
            _ => self.any_load(axes, dtype),
        };
        let tile = self.cast(tile, dtype);
        let text = match tile.axes.len() == axes.len() {
            true => tile.text,
            false => format!("full({}, {})", tuple(axes), tile.text),
        };
        Tile { text, axes: axes.to_vec(), ..tile }
    }

    /// A small value that is no tile.
    fn scalar(&mut self, dtype: DType) -> String {
        let sees = |var: &Var| var.role != Role::Block || self.sizes == Sizes::Any;
        let vars = self.in_scope(|var| !var.is_axis || sees(var));
        let is_primitive = dtype != Bool && !dtype.is_half();
        match self.rng.u32(..8) {
            0 if dtype == Bool => "flag".to_owned(),
            0 if is_primitive && !matches!(dtype, U8 | U32) => format!("(scale as {dtype})"),
            0 if dtype.is_half() => format!("{dtype}::from_f32(scale)"),
            1 | 2 if is_primitive && !vars.is_empty() => {
                let (var, bound) = (self.pick(&vars), self.pick(&[".start()", ".end()", ".len()"]));
                format!("(({var}{} % 5) as {dtype})", if var.is_axis { bound } else { "" })
            }
            _ => literal(dtype, self.rng.i32(-4..=4)),
        }
    }

    /// An operand that broadcasts to `axes`, and may be a scalar.
    fn operand(&mut self, axes: &[Var], dtype: DType, depth: u32) -> Tile {
        if self.chance(25) {
            return Tile { text: self.scalar(dtype), dtype, axes: Vec::new(), bound: SMALL };
        }
        let some = self.some_of(axes, 70);
        self.expression(&some, dtype, depth)
    }

    fn binary(&mut self, axes: &[Var], dtype: DType, depth: u32) -> Tile {
        let (mut left, mut right) =
            (self.expression(axes, dtype, depth), self.operand(axes, dtype, depth));
        let op = match dtype {
            Bool => self.pick(&["&", "|", "^"]),
            _ if dtype.is_int() && self.chance(40) => {
                self.pick(&["/", "%", "&", "|", "^", "<<", ">>"])
            }
            _ => self.pick(&["+", "+", "-", "*", "*", "min", "max", "mul_add", "spread"]),
        };
        if !matches!(op, "min" | "max") {
            let most = exact_up_to(dtype).sqrt() - 1.0;
            (left, right) = (self.within(left, most), self.within(right, most));
        }
        let (a, b) = (&left.text, &right.text);
        let (text, bound) = match op {
            "min" | "max" => (format!("{a}.{op}({b})"), left.bound.max(right.bound)),
            "spread" => (format!("spread({a}, full((), {b}))"), left.bound + right.bound),
            "mul_add" => {
                let term = self.scalar(dtype);
                (format!("{a}.mul_add({b}, {term})"), left.bound * right.bound + SMALL)
            }
            _ => {
                let (a, b) = if self.chance(30) { (b, a) } else { (a, b) };
                let bound =
                    if op == "*" { left.bound * right.bound } else { left.bound + right.bound };
                (format!("({a} {op} {b})"), bound)
            }
        };
        Tile { text, bound: if dtype.is_int() { WIDE } else { bound }, ..left }
    }

    fn unary(&mut self, axes: &[Var], dtype: DType, depth: u32) -> Tile {
        let tile = self.expression(axes, dtype, depth);
        let bound = if dtype.is_int() { WIDE } else { tile.bound };
        match (dtype, self.rng.u32(..4)) {
            (Bool | U8 | U32, _) | (I8 | I32 | I64, 0) => tile.with(bound, |it| format!("(!{it})")),
            (_, 0) => {
                let (round, two) =
                    (self.pick(&["floor", "ceil", "round", "trunc"]), literal(dtype, 2));
                tile.with(bound, |it| format!("({it} / {two}).{round}()"))
            }
            (_, 1) => tile.with(bound, |it| format!("{it}.abs()")),
            _ => tile.with(bound, |it| format!("(-{it})")),
        }
    }

    fn function(&mut self, axes: &[Var], depth: u32) -> Tile {
        let (dtype, function) = (self.pick(&[F32, F32, F64]), self.pick(FUNCTIONS));
        let tile = self.expression(axes, dtype, depth);
        tile.with(100.0, |it| rounded(&format!("{it}.abs().max(1.0).min(3.0).{function}")))
    }

    fn comparison(&mut self, axes: &[Var], depth: u32) -> Tile {
        let dtype = self.dtype();
        let (left, right) = (self.expression(axes, dtype, depth), self.operand(axes, dtype, depth));
        let op = self.pick(&["lt", "le", "gt", "ge", "eq", "ne"]);
        Tile { dtype: Bool, ..left.with(1.0, |it| format!("{it}.{op}({})", right.text)) }
    }

    /// A `select`, often by a mask of positions such as a causal one.
    fn choice(&mut self, axes: &[Var], dtype: DType, depth: u32) -> Tile {
        let mask = if !axes.is_empty() && self.chance(60) {
            let (own, other) = (self.pick(axes), self.pick(axes));
            let limit = match self.rng.u32(..4) {
                _ if own == other => self.pick(&["shift", "(from as i64)", "21i64"]).to_owned(),
                0 => format!("{other}.index() + shift"),
                _ => format!("{other}.index()"),
            };
            format!("{own}.index().{}({limit})", self.pick(&["lt", "le", "gt", "ge"]))
        } else {
            let some = self.some_of(axes, 70);
            self.expression(&some, Bool, depth).text
        };
        let (chosen, other) = (self.expression(axes, dtype, depth), self.operand(axes, dtype, 0));
        let bound = chosen.bound.max(other.bound);
        let swaps = self.chance(30);
        chosen.with(bound, |it| match swaps {
            true => format!("{mask}.select({}, {it})", other.text),
            false => format!("{mask}.select({it}, {})", other.text),
        })
    }

    /// An axis beside `axes` that may be folded away.
    fn folded_axis(&mut self, axes: &[Var]) -> Var {
        let free = self.in_scope(|it| it.is_axis && it.role != Role::Block && !axes.contains(it));
        if free.is_empty() || self.chance(10) { self.whole() } else { self.pick(&free) }
    }

    /// A tile with `axes` from which `axis` is folded away. Its type is often `dtype`.
    pub(super) fn fold(&mut self, axes: &[Var], axis: Var, dtype: DType, depth: u32) -> Tile {
        let dtype = if dtype == Bool { I32 } else { dtype };
        if axes.len() >= 3 {
            return self.leaf(axes, dtype);
        }
        if self.chance(if axes.len() == 2 { 70 } else { 25 }) {
            return self.dot(axes, axis, depth);
        }
        let tile = self.expression(&[axes, &[axis]].concat(), dtype, depth);
        let len = f64::from(axis.extent.most());
        let folded = match self.rng.u32(..10) {
            0..=1 => {
                // Over an empty axis it is the type's limit.
                let bound = if dtype.is_float() { f64::INFINITY } else { WIDE };
                let op = self.pick(&["max", "min"]);
                tile.with(bound, |it| format!("{it}.{op}_over({axis})"))
            }
            2 => {
                let op = self.pick(&["argmax", "argmin"]);
                Tile { dtype: I64, ..tile.with(len, |it| format!("{it}.{op}_over({axis})")) }
            }
            3 if dtype.is_float() && axis.role == Role::Whole => {
                let tile = Tile { dtype: sum_type(dtype), ..self.within(tile, SMALL) };
                tile.with(5.0 * SMALL, |it| rounded(&format!("{it}.mean_over({axis})")))
            }
            _ => self.summed(tile, "sum_over", axis),
        };
        Tile { axes: axes.to_vec(), ..folded }
    }

    fn summed(&mut self, tile: Tile, method: &str, axis: Var) -> Tile {
        let (dtype, len) = (sum_type(tile.dtype), f64::from(axis.extent.most()));
        let tile = self.within(tile, exact_up_to(dtype) / len);
        let bound = if dtype.is_int() { WIDE } else { tile.bound * len };
        Tile { dtype, ..tile.with(bound, |it| format!("{it}.{method}({axis})")) }
    }

    fn scan(&mut self, axes: &[Var], dtype: DType, depth: u32) -> Tile {
        let own = Vec::from_iter(axes.iter().copied().filter(|axis| axis.role != Role::Block));
        let tile = self.expression(axes, dtype, depth);
        if own.is_empty() || dtype == Bool {
            return tile;
        }
        let axis = self.pick(&own);
        self.summed(tile, "cumsum_over", axis)
    }

    pub(super) fn dot(&mut self, axes: &[Var], axis: Var, depth: u32) -> Tile {
        let dtype = if self.chance(85) { self.favourite } else { self.pick(&[F32, F16, F64, I8]) };
        let (mut sides, first) = ([vec![axis], vec![axis]], self.rng.usize(..2));
        for (place, &kept) in axes.iter().enumerate() {
            let side = if self.chance(10) { self.rng.usize(..2) } else { (first + place) % 2 };
            sides[side].push(kept);
            if self.chance(8) {
                sides[1 - side].push(kept);
            }
        }
        self.count_work(&[axes, &[axis]].concat());
        let [left, right] = sides.map(|side| {
            let operand = match self.chance(60) {
                true => self.load(&side, dtype),
                false => self.expression(&side, dtype, depth),
            };
            self.within(operand, if dtype.is_int() { WIDE } else { 64.0 })
        });
        let bound = left.bound * right.bound * f64::from(axis.extent.most());
        Tile {
            text: format!("{}.dot({}, {axis})", left.text, right.text),
            dtype: if dtype == I8 { I32 } else { sum_type(dtype) },
            axes: axes.to_vec(),
            bound: if dtype.is_int() { WIDE } else { bound },
        }
    }

    /// A `bool` that is no tile.
    pub(super) fn condition(&mut self) -> String {
        let ranges = self.in_scope(|var| !var.is_axis);
        match self.rng.u32(..7) {
            0 => "flag".to_owned(),
            1 => "from > 6".to_owned(),
            2 | 3 if !ranges.is_empty() => format!("{} % 2 == 0", self.pick(&ranges)),
            4 => {
                format!("({} {} {})", self.condition(), self.pick(&["&&", "||"]), self.condition())
            }
            _ => format!("{}.scalar()", self.expression(&[], Bool, 1).text),
        }
    }
}
