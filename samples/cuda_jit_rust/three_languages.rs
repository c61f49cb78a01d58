use keel::{Disjoint, Float, device, kernel, thread};

unsafe extern "C" {
    /// In Python.
    safe fn envelope(time: f32) -> f32;
    /// In CUDA C++.
    safe fn oscillator(turns: f32) -> f32;
}

#[kernel]
pub fn synthesise(pitch: f32, mut signal: Disjoint<f32>) {
    let (i, length) = (thread::index(), signal.len());
    if let Some(sample) = signal.get_mut(i) {
        let time = i.get() as f32 / length as f32;
        *sample = envelope(time) * oscillator(pitch * time);
    }
}

/// Called from CUDA C++ and from Python.
#[device]
pub fn saturate(sample: f32, drive: f32) -> f32 {
    (sample * drive).tanh() / drive
}

/// An operator of cuda.compute.
#[device]
pub fn louder(a: f32, b: f32) -> f32 {
    a.abs().max(b.abs())
}
