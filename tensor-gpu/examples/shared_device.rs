//! Works on a program's own wgpu device and buffers, with a WGSL kernel of its own between two ops.
//!
//! ```sh
//! cargo run --example shared_device
//! ```

use tensor_core::prelude::*;
use tensor_gpu::wgpu::{self, BufferUsages};
use tensor_gpu::{Gpu, Options, Shader};

/// Keeps each point inside a circle.
const CONFINE: &str = "
    @group(0) @binding(0) var<uniform> radius: f32;
    @group(0) @binding(1) var<storage> points: array<vec2f>;
    @group(0) @binding(2) var<storage, read_write> confined: array<vec2f>;

    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&points) {
            confined[id.x] = points[id.x] * (radius / max(length(points[id.x]), radius));
        }
    }";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // What a renderer has already: a device, a queue and its buffers.
    let adapter = tensor_gpu::adapters().into_iter().next().ok_or("no GPU adapter was found")?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let points = [[3f32, 0.0], [6.0, 8.0], [0.0, -20.0]];
    let buffer = |usage| {
        let size = size_of_val(&points) as u64;
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage: usage | BufferUsages::STORAGE,
            mapped_at_creation: false,
        })
    };
    let (particles, vertices) = (buffer(BufferUsages::COPY_DST), buffer(BufferUsages::VERTEX));
    queue.write_buffer(&particles, 0, bytemuck::cast_slice(&points));

    let gpu = Gpu::from_wgpu(&adapter, device.clone(), queue, &Options::default())?;
    let confine = Shader::new(&gpu, CONFINE, 1)?;
    let quarter_turn = Tensor::from_slice(&[0f32, 1.0, -1.0, 0.0], &[2, 2])?;
    let turned = gpu.import(&particles, DType::F32, &[points.len(), 2])?.matmul(&quarter_turn)?;
    let confined = confine.run(&[&turned], &[5f32.to_bits()], DType::F32, turned.shape(), [1, 1, 1])?;
    gpu.export(&confined.mul(10)?.round()?, &vertices)?;

    let drawn = gpu.import(&vertices, DType::F32, turned.shape())?;
    println!("{drawn}");
    assert_eq!(drawn.to_vec::<f32>()?, [0.0, 30.0, -40.0, 30.0, 50.0, 0.0]);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
