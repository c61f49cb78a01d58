//! What generic kernels need of numbers, and the mathematics that `core` lacks, from NVIDIA's libdevice.

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use crate::Plain;

mod sealed {
    pub trait Word {
        const IS_FLOAT: bool;
        const IS_SIGNED: bool;
        fn to_word(self) -> u64;
        fn from_word(word: u64) -> Self;
    }
}

/// The primitive integers and floats.
pub trait Number:
    Plain
    + sealed::Word
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// Converts as `as` does.
    fn from_f64(value: f64) -> Self;
    /// The lesser of two. A NaN is ignored.
    fn lesser(self, other: Self) -> Self;
    /// The greater of two. A NaN is ignored.
    fn greater(self, other: Self) -> Self;
}

macro_rules! numbers {
    (float: $is_float:literal, signed: $is_signed:literal, $($type:ty),*) => {$(
        impl sealed::Word for $type {
            const IS_FLOAT: bool = $is_float;
            const IS_SIGNED: bool = $is_signed;

            fn to_word(self) -> u64 {
                let mut bytes = [0; 8];
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_le_bytes());
                u64::from_le_bytes(bytes)
            }

            fn from_word(word: u64) -> Self {
                Self::from_le_bytes(core::array::from_fn(|k| word.to_le_bytes()[k]))
            }
        }

        impl Number for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;

            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn lesser(self, other: Self) -> Self {
                self.min(other)
            }

            fn greater(self, other: Self) -> Self {
                self.max(other)
            }
        }
    )*};
}

numbers!(float: false, signed: true, i8, i16, i32, i64, isize);
numbers!(float: false, signed: false, u8, u16, u32, u64, usize);
numbers!(float: true, signed: true, f32, f64);

macro_rules! floats {
    ($($name:ident($($other:ident),*) $symbol:literal;)*) => {
        /// `f32` and `f64`, with the methods that `std` would give them, and a few more.
        pub trait Float: Number + Neg<Output = Self> {$(
            #[doc = concat!("CUDA's `", $symbol, "`.")]
            fn $name(self $(, $other: Self)*) -> Self;
        )*}
        floats!(f32 "f" $($name($($other),*) $symbol)*);
        floats!(f64 "" $($name($($other),*) $symbol)*);
    };
    ($type:ident $suffix:literal $($name:ident($($other:ident),*) $symbol:literal)*) => {
        impl Float for $type {$(
            #[inline]
            fn $name(self $(, $other: Self)*) -> Self {
                unsafe extern "C" {
                    #[link_name = concat!("__nv_", $symbol, $suffix)]
                    safe fn function(value: $type $(, $other: $type)*) -> $type;
                }
                function(self $(, $other)*)
            }
        )*}
    };
}

floats! {
    abs() "fabs"; floor() "floor"; ceil() "ceil"; round() "round"; trunc() "trunc"; fmod(divisor) "fmod";
    sqrt() "sqrt"; rsqrt() "rsqrt"; cbrt() "cbrt"; hypot(other) "hypot"; powf(power) "pow";
    exp() "exp"; exp2() "exp2"; exp_m1() "expm1"; ln() "log"; log2() "log2"; log10() "log10"; ln_1p() "log1p";
    sin() "sin"; cos() "cos"; tan() "tan"; asin() "asin"; acos() "acos"; atan() "atan"; atan2(x) "atan2";
    sinh() "sinh"; cosh() "cosh"; tanh() "tanh"; erf() "erf"; erfc() "erfc"; mul_add(factor, term) "fma";
}
