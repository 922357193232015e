//! Users bring habits from Triton, NumPy and PyTorch. These hints tell them what to write instead.

use proc_macro2::{TokenStream, TokenTree};

use crate::spans::refuse;

/// What to write instead of a method that tiles lack.
pub(crate) fn tile_method(method: &str) -> String {
    match method {
        "sum" | "mean" | "argmax" | "argmin" | "cumsum" => {
            return format!("name the axis: `x.{method}_over(n)`");
        }
        "t" | "transpose" | "permute" | "reshape" | "unsqueeze" | "broadcast" => {
            "axes go by name, so none needs moving: `y.store((n, m), x.load((m, n)))` transposes"
        }
        "clamp" => "write `x.max(lo).min(hi)`",
        "powi" => "multiply, or write `x.powf(2.0)`",
        "recip" => "write `1.0 / x`",
        "is_nan" => "write `x.ne(x)`",
        "log" => "write `ln`",
        "maximum" | "minimum" => "write `a.max(b)` or `a.min(b)`",
        "to" | "astype" | "float" | "half" => "write `x.cast::<f32>()`",
        "masked_fill" => "write `mask.select(fill, x)`",
        "silu" => "write `x * x.sigmoid()`",
        "softplus" => "write `x.max(0.0) + (-x.abs()).exp().ln_1p()`",
        "relu" => "write `x.max(0.0)`",
        "matmul" => "write `a.dot(b, k)`",
        "len" | "shape" => "an axis has `len()`",
        _ => {
            "tiles have `exp`, `exp2`, `ln`, `sqrt`, `rsqrt`, `tanh`, `erf`, `sigmoid`, `sin`, \
             `cos`, `abs`, `floor`, `min`, `max`, `mul_add`, comparisons such as `lt`, `select`, \
             `cast`, `dot`, and reductions such as `sum_over`"
        }
    }
    .to_owned()
}

/// What to write instead of a function that the prelude lacks, if it is a well-known one.
pub(crate) fn function(name: &str) -> Option<String> {
    let hint = match name.trim_start_matches("r#") {
        "zeros" | "ones" | "zeros_like" | "empty" => "write `full((m, n), 0.0)`",
        "arange" => "`m.index()` gives the positions of an axis; `whole(N)` makes one over `0..N`",
        "program_id" | "num_programs" => {
            "the variables of `for (b, m) in blocks(..)` name the block"
        }
        "where" | "select" => "write `mask.select(a, b)`",
        "maximum" | "minimum" => "write `a.max(b)` or `a.min(b)`",
        "max" | "min" | "sum" | "mean" | "argmax" | "argmin" | "cumsum" => {
            return Some(format!("to reduce an axis, write `x.{name}_over(n)`"));
        }
        "load" | "store" => "tensors have methods: `x.load((m, n))` and `y.store((m, n), tile)`",
        "atomic_add" => "write `y.scatter_add(index, tile)`",
        "dot" | "matmul" => "write `a.dot(b, k)`",
        "cdiv" => "write `a.div_ceil(b)`, or let `tiles(N)` count the tiles",
        "exp" | "exp2" | "ln" | "sqrt" | "rsqrt" | "tanh" | "erf" | "sigmoid" | "abs" => {
            return Some(format!("it is a method: `x.{name}()`"));
        }
        _ => return None,
    };
    Some(hint.to_owned())
}

/// What to write instead of `name = ..` in a schedule, if it is a well-known setting.
pub(crate) fn setting(name: &str) -> Option<&'static str> {
    match name {
        "num_warps" => Some("write `warps(m = 2, n = 2)`, with the axes that the warps share"),
        "num_stages" | "stages" => Some("write `stage(a, b), pipeline(k, stages = 3)`"),
        _ if name.to_lowercase().starts_with("block") => Some("write `tile(m = 64, n = 64)`"),
        _ => None,
    }
}

/// Explains why `item` does not parse, if that is an extent such as `H / 2` without braces.
pub(crate) fn unbraced_extent(item: TokenStream) -> Option<syn::Error> {
    let tokens = Vec::from_iter(item);
    let is_any = |token: &TokenTree, signs: &str| matches!(token, TokenTree::Punct(it) if signs.contains(it.as_char()));
    tokens.iter().enumerate().find_map(|(place, token)| match token {
        TokenTree::Group(group) => unbraced_extent(group.stream()),
        TokenTree::Ident(name) if name == "Tensor" && is_any(tokens.get(place + 1)?, "<") => {
            let mut extents = tokens[place..].iter().take_while(|it| !is_any(it, ">"));
            let help = "put it in braces, as in `{ H / 2 }` or `{ H.div_ceil(2) }`";
            Some(refuse(
                extents.find(|it| is_any(it, "+-*/%."))?,
                "an extent that is computed needs braces",
                help,
            ))
        }
        _ => None,
    })
}
