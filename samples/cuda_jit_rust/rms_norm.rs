use keel::tile::Piece;
use keel::{Float, Slice, kernel};

/// A piece must be a whole row, since the sum is over the piece.
#[kernel]
pub fn rms_norm<T: Float, const ITEMS: usize>(
    z: &mut Piece<T, 128, ITEMS, 2>,
    x: Slice<T, 2>,
    gains: Slice<T>,
) {
    assert!(z.size() == x.shape()[1]);
    let row = x.load_like(z);
    let mean_square = (row * row).sum() / T::from_f64(z.size() as f64);
    z.store(row * gains.load_like(z) / (mean_square + T::from_f64(1e-6)).sqrt());
}
