//! The user's names, made safe for C++ and distinct.

use std::collections::{HashMap, HashSet};

use super::scalar::is_maths_function;

/// Keywords, what NVRTC declares or defines, and what generated code calls things.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char \
    char8_t char16_t char32_t class co_await co_return co_yield compl concept const const_cast \
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum \
    explicit export extern false float for friend goto if inline int long mutable namespace new \
    noexcept not not_eq nullptr operator or or_eq private protected public register \
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast \
    struct switch template this thread_local throw true try typedef typeid typename typeof union \
    unsigned using virtual void volatile wchar_t while xor xor_eq \
    NULL assert linux unix offsetof va_arg va_copy va_end va_start \
    blockDim blockIdx gridDim threadIdx warpSize \
    atomicExch each each_by vector_of i8 u8 u32 i64 u64 shared tw";

/// Macros of NVRTC and of the prelude start so.
const RESERVED_PREFIXES: [&str; 6] = ["cuda", "CUDA", "CU_", "NV_", "TW_", "WIN"];

#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    /// The last number that each name has been given.
    numbers: HashMap<String, u32>,
}

/// `name` with only letters, digits and single underscores, starting with a letter.
pub fn sanitize(name: &str) -> String {
    let name = name.strip_prefix("r#").unwrap_or(name);
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    let is_safe = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if is_safe { name } else { format!("v{name}") }
}

impl Names {
    /// A name like `wanted` that nothing else in the function has.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let base = sanitize(wanted);
        let is_reserved = is_maths_function(&base) || RESERVED.split(' ').any(|word| word == base);
        let mut name = if is_reserved { format!("{base}_") } else { base.clone() };
        while !self.taken.insert(name.clone()) {
            let number =
                self.numbers.entry(base.clone()).and_modify(|number| *number += 1).or_insert(2);
            name = format!("{base}_{number}");
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::Names;

    #[test]
    fn names_are_safe_and_distinct() {
        let mut names = Names::default();
        let wanted =
            ["new", "new", "r#type", "__x", "x", "größe", "ñ", "_", "expf", "cudaX", "x_2"];
        assert_eq!(
            wanted.map(|name| names.fresh(name)),
            ["new_", "new_2", "type", "x", "x_2", "gr_e", "v", "v_2", "expf_", "vcudaX", "x_2_2"]
        );
    }
}
