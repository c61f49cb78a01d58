use keel::{Disjoint, Plain, Slice, kernel, thread};

#[kernel]
pub fn map<T: Plain, R: Plain>(f: impl Fn(T) -> R, x: Slice<T>, mut out: Disjoint<R>) {
    let i = thread::index();
    if let Some(out) = out.get_mut(i) {
        *out = f(x[i]);
    }
}
