//! The attributes. Each leaves an unused symbol whose name lists the function for Python.

/// Marks a `pub fn` as a kernel. `#[kernel(block = (32, 8), cluster = 2)]` also fixes how it is launched.
#[macro_export]
macro_rules! kernel {
    attr($($options:tt)*) ($($item:tt)*) => { $crate::listed! { "kernel" ($($options)*) $($item)* } };
}

/// Marks a `pub fn` of plain values as callable from CUDA C++, Python kernels and `cuda.compute`.
#[macro_export]
macro_rules! device {
    attr() ($($item:tt)*) => { $crate::listed! { "device" () $($item)* } };
}

#[doc(hidden)]
#[macro_export]
#[allow_internal_unsafe]
macro_rules! listed {
    ($kind:literal $options:tt $(#[$attribute:meta])* pub fn $($rest:tt)*) => {
        $(#[$attribute])*
        #[inline]
        pub fn $($rest)*

        const _: () = {
            #[unsafe(export_name = concat!(
                "keel item;", $kind, ";", module_path!(), ";", stringify!($options), ";", stringify!($($rest)*)
            ))]
            static LISTED: u8 = 0;
        };
    };
    ($kind:literal $($rest:tt)*) => {
        compile_error!(concat!("#[", $kind, "] goes on a function that is declared `pub fn`"));
    };
}

/// Derives [`Plain`](trait@crate::Plain) for a `#[repr(C)]` struct with named fields and no generics.
#[macro_export]
macro_rules! Plain {
    derive() ($($item:tt)*) => { $crate::plain_struct! { unordered $($item)* } };
}

#[doc(hidden)]
#[macro_export]
#[allow_internal_unsafe]
macro_rules! plain_struct {
    ($order:ident #[repr(C $($hints:tt)*)] $($rest:tt)*) => { $crate::plain_struct! { ordered $($rest)* } };
    ($order:ident #[repr($skipped:tt $($hints:tt)*)] $($rest:tt)*) => {
        $crate::plain_struct! { $order #[repr($($hints)*)] $($rest)* }
    };
    ($order:ident #[$($other:tt)*] $($rest:tt)*) => { $crate::plain_struct! { $order $($rest)* } };
    (ordered $visible:vis struct $name:ident { $($(#[$doc:meta])* $open:vis $field:ident: $type:ty),+ $(,)? }) => {
        // SAFETY: every field is `Plain`, or its layout could not be named here.
        unsafe impl $crate::Plain for $name {
            const LAYOUT: $crate::signature::Layout = $crate::signature::Layout::record::<Self>(
                stringify!($name),
                &[$((stringify!($field), core::mem::offset_of!($name, $field), <$type as $crate::Plain>::LAYOUT)),+],
            );
        }
    };
    (unordered $($rest:tt)*) => {
        compile_error!("a Plain struct needs #[repr(C)], or the compiler may reorder its fields");
    };
    ($($rest:tt)*) => {
        compile_error!("Plain is derived for a struct with named fields and no generics");
    };
}
