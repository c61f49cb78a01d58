use keel::{Mutable, Shared, Slice, block, cluster, kernel, thread};

const OWN_BINS: usize = 65536 / 4;

/// The bins do not fit in one block's shared memory, so each block of a cluster holds a quarter.
#[kernel(block = 512, cluster = 4)]
pub fn histogram(samples: Slice<u16>, counts: Mutable<u32>, own: Shared<u32, OWN_BINS>) {
    let own_bins = || (thread::x()..OWN_BINS).step_by(block::size());
    own_bins().for_each(|bin| own.store(bin, 0));
    cluster::sync();
    for i in thread::indices(samples.len()) {
        let bin = usize::from(samples[i]);
        cluster::map(own, bin / OWN_BINS).fetch_add(bin % OWN_BINS, 1);
    }
    cluster::sync();
    for bin in own_bins() {
        counts.fetch_add(cluster::block_rank() * OWN_BINS + bin, own.load(bin));
    }
}
