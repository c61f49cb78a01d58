//! The device side of `cuda.jit.rust`: what a kernel's parameters are, and what its threads can do.
//!
//! A parameter's type says what the kernel may do with it. [`Slice`] is only read. [`Disjoint`] is written at
//! the thread's own index, and [`tile::Piece`] at the block's own piece. [`Mutable`] and [`Shared`] are
//! written anywhere, atomically. The launcher reads those types and holds each call to them.

#![no_std]
#![feature(allow_internal_unsafe, asm_experimental_arch, core_intrinsics, link_llvm_intrinsics)]
#![feature(freeze, macro_attr, macro_derive, repr_simd)]
#![allow(internal_features)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

pub mod block;
pub mod cluster;
pub mod copy;
mod disjoint;
#[doc(hidden)]
pub mod entry;
mod fault;
mod hardware;
mod marks;
mod mutable;
mod number;
mod plain;
#[doc(hidden)]
pub mod signature;
mod slice;
pub mod thread;
pub mod tile;
mod view;
pub mod warp;

pub use disjoint::Disjoint;
pub use mutable::{Atomic, AtomicInteger, Mutable, Shared, fence};
pub use number::{Float, Number};
pub use plain::Plain;
pub use slice::Slice;
pub use view::Position;
