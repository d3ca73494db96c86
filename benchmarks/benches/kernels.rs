//! Times the main kernels on one thread, at the sizes that common models use. Throughput counts floating-point
//! operations for products, and elements for the rest.

use criterion::{Criterion, Throughput};
use tensor_core::op::{Attention, Conv, Pool};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Graph, Result, TensorType};

/// Numbers in -1..1 with no short period.
fn data(shape: &[usize]) -> Result<Tensor> {
    let values = (0..shape.iter().product()).map(|index: usize| (index % 1021) as f32 / 510.0 - 1.0);
    Tensor::from_vec(values.collect(), shape)
}

/// An image of `[channels, ..]`, laid out as a convolution leaves it.
fn image(channels: usize, sides: &[usize]) -> Result<Tensor> {
    data(&[&[1], sides, &[channels]].concat())?.move_axis(-1, 1)
}

fn time(
    c: &mut Criterion,
    name: &str,
    work: usize,
    x: Tensor,
    build: impl FnOnce(&Expr) -> Result<Expr>,
) -> Result<()> {
    let input = Expr::input(TensorType::from(&x));
    let graph = Graph::new(vec![input.clone()], vec![build(&input)?])?;
    let plan = Compiler::new(&tensor_cpu::device_with_threads(1)).compile(&graph)?;
    let (group, name) = name.split_once('/').unwrap_or((name, ""));
    c.benchmark_group(group).throughput(Throughput::Elements(work as u64)).bench_function(name, |bencher| {
        bencher.iter(|| plan.run(vec![x.clone().into()]).expect("the plan runs"));
    });
    Ok(())
}

fn products(c: &mut Criterion) -> Result<()> {
    for (m, k, n) in [(1, 768, 3072), (16, 768, 3072), (128, 768, 768), (1500, 384, 1536), (3136, 64, 256)] {
        let w = data(&[k, n])?.lazy();
        time(c, &format!("matmul/{m}x{k}x{n}"), 2 * m * k * n, data(&[m, k])?, |x| x.matmul(&w))?;
    }
    time(c, "matmul/512 unpacked", 2 << 27, data(&[512, 512])?, |x| x.matmul(x))?;
    for (heads, queries, keys) in [(12, 1, 900), (12, 128, 128), (6, 1500, 1500)] {
        let attention = Attention { scale: 0.125, causal: false, zero_masked_rows: false };
        let attend = |x: &Expr| x.narrow(2, 0, queries)?.attention(x, x, None, attention);
        let name = format!("attention/{heads}x{queries}x{keys}");
        time(c, &name, 4 * heads * queries * keys * 64, data(&[1, heads, keys, 64])?, attend)?;
    }
    Ok(())
}

fn convolutions(c: &mut Criterion) -> Result<()> {
    let layers = [
        ("stem", image(3, &[224, 224])?, vec![64, 3, 7, 7], Conv::new(2).stride(2).padding(3)),
        ("3x3", image(128, &[28, 28])?, vec![128, 128, 3, 3], Conv::new(2).padding(1)),
        ("3x3 strided", image(128, &[56, 56])?, vec![128, 128, 3, 3], Conv::new(2).stride(2).padding(1)),
        ("depthwise", image(144, &[56, 56])?, vec![144, 1, 3, 3], Conv::new(2).padding(1).groups(144)),
        ("dilated 1-D", image(64, &[14720])?, vec![64, 64, 5], Conv::new(1).dilation(6).padding(12)),
    ];
    for (name, x, shape, conv) in layers {
        let (w, pixels) =
            (data(&shape)?, x.len() / x.shape()[1] / conv.axes.iter().map(|axis| axis.stride).product::<usize>());
        time(c, &format!("conv/{name}"), 2 * pixels * w.len(), x, |x| x.conv(&w.lazy(), None, &conv)?.relu())?;
    }
    let (w, conv) = (data(&[128, 64, 16])?, Conv::new(1).stride(8).padding(4));
    time(c, "conv/transposed 1-D", 2 * 1840 * w.len(), image(128, &[1840])?, |x| {
        x.conv_transpose(&w.lazy(), None, &conv)
    })
}

fn elementwise(c: &mut Criterion) -> Result<()> {
    type Build = fn(&Expr) -> Result<Expr>;
    let kernels: [(&str, Build); 7] = [
        ("map/axpy", |x| x.mul(0.9)?.add(x.flip(0)?)),
        ("map/gelu", |x| x.gelu()),
        ("map/transpose", |x| x.add(x.t()?)),
        ("reduce/rows", |x| x.sum(1, false)),
        ("reduce/columns", |x| x.sum(0, false)),
        ("rows/softmax", |x| x.softmax(1)),
        ("rows/layer norm", |x| x.layer_norm(1, None, None, 1e-5)),
    ];
    for (name, build) in kernels {
        time(c, name, 384 * 384, data(&[384, 384])?, build)?;
    }
    time(c, "pool/max", 64 * 56 * 56, image(64, &[112, 112])?, |x| x.pool(&Pool::max(&[3, 3]).stride(2).padding(1)))
}

fn main() -> Result<()> {
    let mut c = Criterion::default().configure_from_args();
    products(&mut c)?;
    convolutions(&mut c)?;
    elementwise(&mut c)?;
    c.final_summary();
    Ok(())
}
