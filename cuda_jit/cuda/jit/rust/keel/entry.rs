//! From the launcher's words to a call of the user's function. Only generated code uses this module.
//!
//! Everything here is inlined into the entry point, where the cursors are constants and `Launch` dissolves
//! into registers.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use crate::fault::{Fault, Record};
use crate::signature::{self, CAPACITY, Description, Layout, List};
use crate::tile::Extent;
use crate::view::View;
use crate::{Plain, block, cluster, copy, hardware};

const MOST_PIECES: usize = 8;
const SHARED_ALIGNMENT: usize = 128;

pub struct Launch {
    words: *const u64,
    pub(crate) tensor_maps: *const [u8; 128],
    pub(crate) has_barriers: bool,
    shared_bytes: usize,
    fault: *const Fault,
    pieces: *mut Extent,
}

impl Launch {
    /// Takes a value from as many words as it fills.
    pub(crate) unsafe fn read<T>(&mut self) -> T {
        let at = self.words;
        self.words = at.wrapping_add(size_of::<T>().div_ceil(8));
        // SAFETY: the caller takes what the launcher packed.
        unsafe { at.cast::<T>().read() }
    }

    /// Takes an array: its address, its shape, and strides that are known to be contiguous.
    pub(crate) unsafe fn view<T, const RANK: usize>(&mut self) -> View<T, RANK> {
        const { assert!(RANK >= 1 && RANK <= 3, "an array has 1, 2 or 3 axes") };
        // SAFETY: as for `read`.
        let (data, shape, _strides) = unsafe { (self.read(), self.read(), self.read::<[isize; RANK]>()) };
        View::new(data, shape, self.fault)
    }

    /// The next part of the block's shared memory. `_signature.py` adds the parts up in the same way.
    pub(crate) fn shared<T>(&mut self, length: usize) -> View<T, 1> {
        let data = hardware::shared_arena().wrapping_add(self.shared_bytes);
        self.shared_bytes += (length * size_of::<T>()).next_multiple_of(SHARED_ALIGNMENT);
        View::new(data.cast(), [length], self.fault)
    }

    /// Keeps a piece until the thread ends.
    pub(crate) unsafe fn keep(&mut self, extent: Extent) -> *mut Extent {
        let at = self.pieces;
        self.pieces = at.wrapping_add(1);
        // SAFETY: `run` has room for every piece.
        unsafe { at.write(extent) };
        at
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a kernel's parameter",
    note = "pass a number, a `Plain` struct, `Slice`, `Disjoint`, `Mutable`, `Shared` or `&mut Piece`"
)]
pub trait Parameter {
    const DESCRIPTION: Description;
    const PIECES: usize = 0;

    /// # Safety
    /// The next words were packed for `DESCRIPTION`, from an argument that was checked against it.
    unsafe fn take(launch: &mut Launch) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Plain> Parameter for T {
    const DESCRIPTION: Description = Description { kind: "value", item: T::LAYOUT, numbers: &[] };

    unsafe fn take(launch: &mut Launch) -> Self {
        // SAFETY: the caller's promise.
        unsafe { launch.read() }
    }
}

impl Parameter for bool {
    const DESCRIPTION: Description = Description { kind: "value", item: Layout::Scalar("?"), numbers: &[] };

    unsafe fn take(launch: &mut Launch) -> Self {
        // SAFETY: the caller's promise.
        unsafe { launch.read::<u8>() != 0 }
    }
}

/// Parameters as nested pairs: `(A, (B, ()))`.
pub trait Parameters {
    const LIST: List;
    const PIECES: usize;

    /// # Safety
    /// As for [`Parameter::take`].
    unsafe fn take(launch: &mut Launch) -> Self;
}

impl Parameters for () {
    const LIST: List = List(None);
    const PIECES: usize = 0;

    unsafe fn take(_: &mut Launch) {}
}

impl<P: Parameter, Rest: Parameters> Parameters for (P, Rest) {
    const LIST: List = List(Some((&P::DESCRIPTION, &Rest::LIST)));
    const PIECES: usize = P::PIECES + Rest::PIECES;

    unsafe fn take(launch: &mut Launch) -> Self {
        // SAFETY: the caller's promise.
        unsafe { (P::take(launch), Rest::take(launch)) }
    }
}

/// A function, with the types that rustc inferred for it.
pub struct Entry<A, R, F>(F, PhantomData<fn(A) -> R>);

pub const fn new<A: Parameters, R, F: Fn(A) -> R + Copy>(function: F) -> Entry<A, R, F> {
    Entry(function, PhantomData)
}

impl<A: Parameters, F: Fn(A) + Copy> Entry<A, (), F> {
    pub const fn kernel_signature(self) -> [u8; CAPACITY] {
        assert!(A::PIECES <= MOST_PIECES, "a kernel has at most 8 pieces");
        signature::write(&A::LIST)
    }

    /// # Safety
    /// The words and the tensor maps were packed for this signature.
    pub unsafe fn kernel(self, words: *const u64, tensor_maps: *const [u8; 128]) {
        let fault = Fault::default();
        let mut room = MaybeUninit::<[Extent; MOST_PIECES]>::uninit();
        let pieces = room.as_mut_ptr().cast();
        let mut launch =
            Launch { words, tensor_maps, has_barriers: false, shared_bytes: 0, fault: &fault, pieces };
        // SAFETY: the caller's promise. The launcher's own two words follow the arguments.
        let (arguments, record) = unsafe { (A::take(&mut launch), launch.read::<Record>()) };
        record.leave_for_panics();
        if launch.has_barriers {
            copy::fence();
            block::sync();
        }
        // A block's shared memory must exist for as long as the others in its cluster can reach it.
        let is_reachable = hardware::is_clustered() && launch.shared_bytes > 0;
        if is_reachable {
            cluster::sync();
        }
        self.0(arguments);
        if is_reachable {
            cluster::sync();
        }
        fault.report(record);
    }
}

impl<A: Parameters, R: Parameter, F: Fn(A) -> R + Copy> Entry<A, R, F> {
    /// The result comes first.
    pub const fn device_signature(self) -> [u8; CAPACITY] {
        signature::write(&<(R, A)>::LIST)
    }

    /// # Safety
    /// Every parameter is a value, and the words hold them.
    pub unsafe fn device(self, words: *const u64, result: *mut u64) {
        let (tensor_maps, fault, pieces) = (core::ptr::null(), core::ptr::null(), core::ptr::null_mut());
        let mut launch = Launch { words, tensor_maps, has_barriers: false, shared_bytes: 0, fault, pieces };
        // SAFETY: the caller's promise.
        unsafe { result.cast::<R>().write(self.0(A::take(&mut launch))) };
    }
}
