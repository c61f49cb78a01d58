use crate::signature::Layout;

/// Data that has a NumPy dtype: integers, `f32`, `f64`, arrays of them, and structs that derive it.
///
/// # Safety
/// Every bit pattern is a valid value, and `LAYOUT` describes the type.
#[diagnostic::on_unimplemented(note = "a struct needs `#[derive(Clone, Copy, Plain)]` and `#[repr(C)]`")]
pub unsafe trait Plain: Copy + core::marker::Freeze + 'static {
    #[doc(hidden)]
    const LAYOUT: Layout;
}

macro_rules! scalars {
    ($($type:ty => $dtype:literal),*) => {$(
        // SAFETY: a number has no invalid bit patterns.
        unsafe impl Plain for $type {
            const LAYOUT: Layout = Layout::Scalar($dtype);
        }
    )*};
}

scalars!(i8 => "i1", i16 => "i2", i32 => "i4", i64 => "i8", isize => "i8", f32 => "f4");
scalars!(u8 => "u1", u16 => "u2", u32 => "u4", u64 => "u8", usize => "u8", f64 => "f8");

// SAFETY: an array is its items and nothing else.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {
    const LAYOUT: Layout = Layout::Array(&T::LAYOUT, N);
}

pub(crate) const fn zero<T: Plain>() -> T {
    // SAFETY: `T` is `Plain`.
    unsafe { core::mem::zeroed() }
}
