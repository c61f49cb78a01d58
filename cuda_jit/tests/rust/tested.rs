//! The kernels that the tests launch.

use keel::copy::{Barrier, Tiled, TiledMut};
use keel::{Atomic, AtomicInteger, Disjoint, Float, Mutable, Number, Plain, Position, Shared, Slice};
use keel::{block, cluster, copy, device, kernel, thread, warp};

#[kernel]
pub fn saxpy(a: f32, x: Slice<f32>, mut y: Disjoint<f32>) {
    let i = thread::index();
    if let Some(y) = y.get_mut(i) {
        *y += a * x[i];
    }
}

#[kernel]
#[allow(clippy::too_many_arguments)]
pub fn scalars(a: i8, b: u32, c: i64, d: usize, e: f32, f: f64, g: bool, out: Mutable<f64>) {
    for (k, value) in [a.into(), b.into(), c as f64, d as f64, e.into(), f, g.into()].into_iter().enumerate()
    {
        out.store(k, value);
    }
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Tag {
    pub kind: u8,
    pub weight: f64,
}

/// Has padding inside and at its end, an array, and another struct.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Body {
    pub position: [f32; 3],
    pub tag: Tag,
    pub count: i16,
}

#[kernel]
pub fn shift(by: Body, bodies: Slice<Body>, mut out: Disjoint<Body>) {
    for i in thread::indices(out.len()) {
        if let Some(out) = out.get_mut(i) {
            *out = moved(bodies[i], by);
        }
    }
}

#[device]
pub fn moved(mut body: Body, by: Body) -> Body {
    body.position = core::array::from_fn(|axis| body.position[axis] + by.position[axis]);
    body.tag = Tag { kind: body.tag.kind ^ by.tag.kind, weight: body.tag.weight * by.tag.weight };
    body.count += by.count;
    body
}

#[kernel]
pub fn apply<T: Number, F: Fn(T) -> T>(f: F, x: Slice<T>, mut out: Disjoint<T>) {
    let i = thread::index();
    if let Some(out) = out.get_mut(i) {
        *out = f(x[i]);
    }
}

#[kernel]
pub fn flip(x: Slice<i32, 2>, mut out: Disjoint<i32, 2>) {
    let at = thread::index();
    let [row, column] = at.coordinates();
    if let Some(out) = out.get_mut(at) {
        *out = x[[column, row]] + x.get([column, row.wrapping_sub(1)]).unwrap_or(1000);
    }
}

#[kernel]
pub fn number(mut out: Disjoint<u64, 3>, count: Mutable<u32>) {
    let at = thread::index();
    if let Some(out) = out.get_mut(at) {
        *out = at.coordinates().iter().fold(0, |digits, &next| 100 * digits + next as u64);
        count.fetch_add(0, 1);
    }
}

/// Goes on to its barrier after a bad index.
#[kernel(block = 64)]
pub fn gather(at: Slice<usize>, x: Slice<i32>, out: Mutable<i32>, staged: Shared<i32, 64>) {
    staged.store(thread::x(), x[at[thread::x()]]);
    block::sync();
    out.store(thread::x(), staged.load(63 - thread::x()));
}

#[kernel]
pub fn quotients(x: Slice<i32>, mut out: Disjoint<i32>) {
    let i = thread::index();
    if let Some(out) = out.get_mut(i) {
        *out = 100 / x.as_slice()[i.get()];
    }
}

#[kernel]
pub fn mathematics(x: Slice<f64>, mut out: Disjoint<f64>) {
    let i = thread::index();
    if let Some(out) = out.get_mut(i) {
        *out = wave(x[i]) + f64::from((x[i] as f32).exp().atan2(2.0));
    }
}

#[device]
pub fn wave(x: f64) -> f64 {
    static STEPS: [f64; 4] = [0.5, 0.25, -1.0, 2.0];
    x.tanh() + (x as f32).sin() as f64 + x.abs().sqrt() + STEPS[x.abs() as usize % 4]
}

#[device]
pub fn larger<T: Number>(a: T, b: T) -> T {
    a.greater(b)
}

#[kernel(block = (16, 6))]
pub fn warps(x: Slice<i64>, out: Mutable<i64, 2>) {
    let (rank, value) = (thread::rank(), x[thread::rank()]);
    warp::sync();
    let results = [
        warp::shuffle(value, 5),
        warp::shuffle_up(value, 3),
        warp::shuffle_down(value as i16, 3).into(),
        warp::shuffle_xor([value, -value], 9)[1],
        warp::ballot(value > 0).into(),
        i64::from(warp::any(rank == 40)) + 2 * i64::from(warp::all(rank != 70)),
        warp::sum(value),
        warp::inclusive_scan(value, |a, b| a + b),
        block::sum(value),
        block::reduce(value, i64::max),
    ];
    for (k, result) in results.into_iter().enumerate() {
        out.store([k, rank], result);
    }
}

#[kernel]
pub fn exchanges<T: Atomic>(x: Slice<T>, cells: Mutable<T>, mut old: Disjoint<T>) {
    let i = thread::index();
    if let Some(old) = old.get_mut(i) {
        cells.fetch_add(0, x[i]);
        *old = cells.swap(1, x[i]);
        keel::fence();
        if cells.compare_exchange(2, T::ZERO, x[i]) == T::ZERO {
            cells.fetch_add(3, T::ONE);
        }
    }
}

#[kernel]
pub fn integer_atomics<T: AtomicInteger>(x: Slice<T>, cells: Mutable<T>) {
    for i in thread::indices(x.len()) {
        cells.fetch_min(0, x[i]);
        cells.fetch_max(1, x[i]);
        cells.fetch_and(2, x[i]);
        cells.fetch_or(3, x[i]);
        cells.fetch_xor(4, x[i]);
    }
}

/// Has more shared memory than a kernel gets without asking.
#[kernel(block = 32, cluster = 4)]
pub fn rotate(x: Slice<i32>, mut out: Disjoint<i32>, _unused: Shared<u8, 60001>, staged: Shared<i32, 32>) {
    let i = thread::index();
    staged.store(thread::x(), x[i]);
    cluster::sync();
    let next = cluster::map(staged, (cluster::block_rank() + 1) % cluster::size());
    if let Some(out) = out.get_mut(i) {
        *out = next.load(thread::x()) + cluster::map(staged, 4).len() as i32;
    }
}

#[kernel(block = (32, 8))]
pub fn double_tiles(
    x: Tiled<f32, 8, 32>,
    out: TiledMut<f32, 8, 32>,
    landed: Barrier,
    tile: Shared<f32, 256>,
) {
    let (origin, rank) = ([8 * block::y(), 32 * block::x()], thread::rank());
    if rank == 0 {
        // SAFETY: every thread waits for the copy before it touches the tile.
        unsafe { x.load(tile, origin, &landed) };
        landed.arrive();
    }
    landed.wait(0);
    tile.store(rank, 2.0 * tile.load(rank));
    copy::fence();
    block::sync();
    if rank == 0 {
        // SAFETY: each block has its own tile of `out`, and waits for it.
        unsafe { out.store(tile, origin) };
        copy::wait_stores();
    }
}

unsafe extern "C" {
    safe fn cube(value: f32) -> f32;
    safe fn triple_plus_one(value: i32) -> i64;
}

#[kernel]
pub fn foreign(mut out: Disjoint<f32>) {
    let i = thread::index();
    if let Some(out) = out.get_mut(i) {
        *out = cube(triple_plus_one(i.get() as i32) as f32);
    }
}

pub mod tiles {
    use keel::tile::Piece;
    use keel::{Mutable, Number, Slice, kernel, thread};

    #[kernel]
    pub fn divide<T: Number, const ITEMS: usize>(
        z: &mut Piece<T, 64, ITEMS, 2>,
        x: Slice<T, 2>,
        y: Slice<T>,
    ) {
        z.store(x.load_like(z) / y.load_like(z) + z.load() * T::from_f64(2.0));
    }

    #[kernel]
    pub fn summarise(z: &mut Piece<i32, 64, 4>, w: &mut Piece<f32, 64, 4>, out: Mutable<i32, 2>) {
        z.store(-z.load());
        let (tile, number) = (z.load(), z.origin()[1] / 256);
        let results = [tile.sum(), tile.min(), tile.max(), tile.reduce(0, |a, b| a ^ b), z.size() as i32];
        w.store(tile.map(|value| value as f32) - 0.5);
        if thread::x() == 0 {
            (0..5).for_each(|k| out.store([number, k], results[k]));
        }
    }
}
