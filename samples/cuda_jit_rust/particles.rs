use keel::{Disjoint, Mutable, Plain, block, kernel, thread};

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Particle {
    pub height: f32,
    pub speed: f32,
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct World {
    pub gravity: f32,
    pub restitution: f32,
    pub steps: u32,
}

/// Drops each particle on a floor, and counts the bounces with one atomic addition for each block.
#[kernel(block = 256)]
pub fn fall(world: World, mut particles: Disjoint<Particle>, bounces: Mutable<u32>) {
    let mut count = 0;
    if let Some(particle) = particles.get_mut(thread::index()) {
        for _ in 0..world.steps {
            particle.speed -= world.gravity;
            particle.height += particle.speed;
            if particle.height < 0.0 {
                *particle = Particle { height: 0.0, speed: -particle.speed * world.restitution };
                count += 1;
            }
        }
    }
    let count = block::sum(count);
    if thread::rank() == 0 {
        bounces.fetch_add(0, count);
    }
}
