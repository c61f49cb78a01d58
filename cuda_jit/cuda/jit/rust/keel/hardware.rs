//! What Rust cannot say itself. `llvm.*` are LLVM's intrinsics, which unlike `asm!` are convergent. `keel.*`
//! are in `hardware.ll`, or in the entry point that `_linking.py` writes.

macro_rules! linked {
    ($($symbol:literal $safety:ident fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        unsafe extern "C" {$(
            #[link_name = $symbol]
            pub(crate) $safety fn $name($($parameter: $type),*) $(-> $result)?;
        )*}
    };
}

linked! {
    "llvm.nvvm.read.ptx.sreg.nctaid.x" safe fn blocks_x() -> u32;
    "llvm.nvvm.read.ptx.sreg.nctaid.y" safe fn blocks_y() -> u32;
    "llvm.nvvm.read.ptx.sreg.nctaid.z" safe fn blocks_z() -> u32;
    "llvm.nvvm.read.ptx.sreg.cluster.ctarank" safe fn rank_in_cluster() -> u32;
    "llvm.nvvm.read.ptx.sreg.cluster.nctarank" safe fn blocks_in_cluster() -> u32;
    "llvm.nvvm.read.ptx.sreg.globaltimer" safe fn nanoseconds() -> u64;
    "llvm.nvvm.exit" safe fn exit() -> !;

    "llvm.nvvm.barrier.cta.sync.aligned.all" safe fn sync_block(barrier: u32);
    "llvm.nvvm.bar.warp.sync" safe fn sync_warp(lanes: u32);
    "llvm.nvvm.barrier.cluster.arrive" safe fn arrive_in_cluster();
    "llvm.nvvm.barrier.cluster.wait" safe fn wait_for_cluster();
    "llvm.nvvm.shfl.sync.idx.i32" safe fn shuffle(lanes: u32, value: u32, lane: u32, clamp: u32) -> u32;
    "llvm.nvvm.shfl.sync.up.i32" safe fn shuffle_up(lanes: u32, value: u32, by: u32, clamp: u32) -> u32;
    "llvm.nvvm.shfl.sync.down.i32" safe fn shuffle_down(lanes: u32, value: u32, by: u32, clamp: u32) -> u32;
    "llvm.nvvm.shfl.sync.bfly.i32" safe fn shuffle_xor(lanes: u32, value: u32, by: u32, clamp: u32) -> u32;
    "llvm.nvvm.vote.ballot.sync" safe fn ballot(lanes: u32, vote: bool) -> u32;
    "llvm.nvvm.mapa" unsafe fn map_to_block(address: *mut u8, rank: u32) -> *mut u8;

    "keel.thread_x" safe fn thread_x() -> u32;
    "keel.thread_y" safe fn thread_y() -> u32;
    "keel.thread_z" safe fn thread_z() -> u32;
    "keel.block_x" safe fn block_x() -> u32;
    "keel.block_y" safe fn block_y() -> u32;
    "keel.block_z" safe fn block_z() -> u32;
    "keel.threads_x" safe fn threads_x() -> u32;
    "keel.threads_y" safe fn threads_y() -> u32;
    "keel.threads_z" safe fn threads_z() -> u32;
    "keel.is_checked" safe fn is_checked() -> bool;
    "keel.is_clustered" safe fn is_clustered() -> bool;
    "keel.is_narrow" safe fn is_narrow() -> bool;
    "keel.is_kernel" safe fn is_kernel() -> bool;

    "keel.shared_arena" safe fn shared_arena() -> *mut u8;
    "keel.shared_scratch" safe fn shared_scratch() -> *mut u8;
    "keel.shared_record" safe fn shared_record() -> *mut u8;
    "keel.shared_address" safe fn shared_address(address: *const u8) -> u32;
    "keel.copy_slowly" unsafe fn copy_slowly(to: *mut u8, from: *const u8, count: usize);
    "keel.fence" safe fn fence();
    "keel.load" unsafe fn load(address: *mut u8, bytes: usize) -> u64;
    "keel.store" unsafe fn store(address: *mut u8, bytes: usize, bits: u64);
    "keel.update32" unsafe fn update32(address: *mut u8, operation: Update, bits: u32, expected: u32) -> u32;
    "keel.update64" unsafe fn update64(address: *mut u8, operation: Update, bits: u64, expected: u64) -> u64;
}

/// In the order of the switches in `hardware.ll`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Update {
    Swap,
    Add,
    FloatAdd,
    Min,
    Max,
    UnsignedMin,
    UnsignedMax,
    And,
    Or,
    Xor,
    CompareExchange,
}

/// With `is_narrow`, the launcher has seen that extents and thread indices fit in 30 bits and offsets in 31.
/// Going through 32 bits tells the compiler so.
pub(crate) fn narrowed(value: usize) -> usize {
    if is_narrow() { value as u32 as usize } else { value }
}
