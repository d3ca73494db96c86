//! A program's own wgpu device and buffers.

use tensor_core::Result;
use tensor_core::prelude::*;

use super::options;
use crate::Gpu;

#[test]
fn buffers_go_in_and_out_without_the_host() -> Result<()> {
    let adapter = crate::adapters().remove(0);
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let gpu = Gpu::from_wgpu(&adapter, device.clone(), queue.clone(), &options())?;
    let buffer = |usage| {
        device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 24, usage, mapped_at_creation: false })
    };
    let [source, target] = [(); 2].map(|()| buffer(wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST));
    queue.write_buffer(&source, 0, bytemuck::cast_slice(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0]));

    let mut x = gpu.import(&source, DType::F32, &[2, 3])?;
    x.update([], |x, []| x * 10.0)?;
    gpu.export(&x.t()?, &target)?;
    assert_eq!((gpu.stats().bytes_uploaded, gpu.stats().bytes_downloaded), (0, 0));
    assert_eq!(gpu.import(&target, DType::F32, &[6])?.to_vec::<f32>()?, [10.0, 40.0, 20.0, 50.0, 30.0, 60.0]);
    assert_eq!(gpu.import(&source, DType::F32, &[2])?.to_vec::<f32>()?, [1.0, 2.0]);

    assert!(gpu.import(&source, DType::F32, &[7]).is_err());
    assert!(gpu.import(&buffer(wgpu::BufferUsages::UNIFORM), DType::F32, &[1]).is_err());
    Ok(())
}
