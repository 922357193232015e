//! Macros with which the x86 instruction sets wrap their intrinsics.

/// Defines methods that each wrap intrinsics which only compute on registers. Each must take a
/// value of its instruction set, and may transmute only between vectors and arrays of numbers.
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: a value of this instruction set exists, so the processor has it. The body
            // touches no memory, and any bits are valid for what it transmutes to.
            unsafe { $body }
        }
    )*};
}

/// Implements binary operators, each with one intrinsic.
macro_rules! operators {
    ($type:ident: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$trait for $type {
            type Output = Self;
            super::intrinsics! {
                fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) }
            }
        }
    )*};
}

/// Defines a [`Register`](super::Register). `$load` and `$store` touch only some lanes.
macro_rules! register {
    (
        $isa:ident $type:ident($native:ty) = [$element:ty; $count:literal], $add:ident, $splat:ident,
        mul_add($a:ident, $b:ident, $c:ident) = $mul_add:expr,
        load($from:ident, $loaded:ident) = $load:expr,
        store($to:ident, $stored:ident, $value:ident) = $store:expr
        $(, total($summed:ident) = $total:expr)?
    ) => {
        #[doc = concat!("A register of `", stringify!($element), "`.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $type($native);

        super::operators!($type: Add add $add);

        impl Register for $type {
            type Isa = $isa;
            type Element = $element;
            const LANES: usize = $count;

            #[inline(always)]
            fn isa(self) -> $isa {
                $isa(())
            }
            super::intrinsics! {
                fn splat(_: $isa, value: $element) -> Self { Self($splat(value)) }
                fn mul_add(self, factor: Self, addend: Self) -> Self {
                    let ($a, $b, $c) = (self.0, factor.0, addend.0);
                    Self($mul_add)
                }
            }
            $(
                #[inline(always)]
                fn total(self) -> $element {
                    let $summed = self;
                    $total
                }
            )?
            #[inline(always)]
            unsafe fn load(_: $isa, $from: *const $element, $loaded: usize) -> Self {
                // SAFETY: the processor has this instruction set, as a value of it exists. The
                // caller vouches for `lanes` elements, and no others are touched.
                Self(unsafe {
                    if $loaded == $count { $from.cast::<$native>().read_unaligned() } else { $load }
                })
            }
            #[inline(always)]
            unsafe fn store(self, $to: *mut $element, $stored: usize) {
                let $value = self.0;
                // SAFETY: as for `load`.
                unsafe {
                    if $stored == $count {
                        $to.cast::<$native>().write_unaligned($value);
                    } else {
                        $store;
                    }
                }
            }
        }
    };
}

pub(super) use {intrinsics, operators, register};
