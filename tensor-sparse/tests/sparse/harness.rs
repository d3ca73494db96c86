//! Random operands with dense twins, and the comparison of what is computed from each.

use std::sync::LazyLock;

use proptest::prelude::{Rng, any};
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestCaseError, TestRng, TestRunner};
use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_gpu::{Gpu, Options};
use tensor_sparse::SparseTensor;

/// The host, the CPU and the GPU. Where there is no GPU, only the tests of the `gpu` module fail.
pub static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let gpu = Gpu::open(&Options::default().cache(None)).map(|gpu| gpu.device().clone());
    [Device::host(), tensor_cpu::device_with_threads(3)].into_iter().chain(gpu).collect()
});

pub const FLOATS: &[DType] = &[DType::F32, DType::F64];
pub const NUMBERS: &[DType] = &[DType::F32, DType::F32, DType::F64, DType::I32, DType::I64, DType::I16, DType::F16];

/// A source of operands. With one seed, it gives the same for any device and type.
pub struct Draw {
    random: TestRng,
    pub device: Device,
    pub dtype: DType,
    /// Whether values are all above zero.
    pub is_positive: bool,
    /// How far each value is moved along its direction.
    nudge: f64,
    parameters: Vec<(Var, Vec<f64>)>,
}

/// A sparse tensor on the device, with all its elements and which are stored, on the host.
pub struct Twins {
    pub sparse: SparseTensor<Var>,
    pub dense: Tensor,
    pub stored: Tensor,
}

impl Draw {
    pub fn new(seed: u64, device: &Device, dtype: DType) -> Self {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        Self { random, device: device.clone(), dtype, is_positive: false, nudge: 0.0, parameters: Vec::new() }
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.random.next_u64() % end as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn size(&mut self) -> usize {
        self.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 6, 7])
    }

    pub fn shape(&mut self, least_rank: usize) -> Vec<usize> {
        (0..self.pick(&[0, 1, 2, 2, 2, 3, 3, 4]).max(least_rank)).map(|_| self.size()).collect()
    }

    /// `shape`, at times with leading axes dropped and sizes set to 1.
    pub fn thinned(&mut self, shape: &[usize]) -> Vec<usize> {
        if self.below(2) == 0 {
            return shape.to_vec();
        }
        let dropped = self.below(shape.len() + 1) / 2;
        shape[dropped..].iter().map(|&size| self.pick(&[size, size, 1])).collect()
    }

    /// Values that are never zero, as a parameter on the device and as numbers.
    fn values(&mut self, shape: &[usize]) -> Result<(Var, Vec<f64>)> {
        let (mut numbers, mut direction) = (Vec::new(), Vec::new());
        for _ in 0..shape.iter().product() {
            let size = 0.5 + self.below(1 << 20) as f64 / f64::from(1 << 20);
            let size = if self.dtype.is_float() { size } else { (size * 3.0).floor() };
            let is_negative = self.below(2) == 0 && !self.is_positive;
            direction.push(self.below(9) as f64 / 4.0 - 1.0);
            numbers.push(if is_negative { -size } else { size } + self.nudge * direction[direction.len() - 1]);
        }
        let parameter = Var::parameter(self.host(&numbers, shape)?.to(&self.device)?);
        self.parameters.push((parameter.clone(), direction));
        Ok((parameter, numbers))
    }

    fn host(&self, numbers: &[f64], shape: &[usize]) -> Result<Tensor> {
        Tensor::from_scalars(numbers.iter().copied(), self.dtype, shape)
    }

    /// A dense operand on the device, and its copy on the host.
    pub fn dense(&mut self, shape: &[usize]) -> Result<(Var, Tensor)> {
        let (parameter, numbers) = self.values(shape)?;
        Ok((parameter, self.host(&numbers, shape)?))
    }

    /// From entries in any order, some repeated. At times there are none, and at times some axes are dense.
    pub fn sparse(&mut self, shape: &[usize]) -> Result<Twins> {
        let rank = if self.below(2) == 0 { shape.len() } else { self.below(shape.len() + 1) };
        self.with_sparse_rank(shape, rank)
    }

    pub fn with_sparse_rank(&mut self, shape: &[usize], rank: usize) -> Result<Twins> {
        let (places, block): (usize, usize) = (shape[..rank].iter().product(), shape[rank..].iter().product());
        let len = (places * self.pick(&[0, 1, 1, 2, 2, 3, 4, 8])).div_ceil(4);
        let (values, numbers) = self.values(&[&[len], &shape[rank..]].concat())?;
        let (mut indices, mut dense, mut stored) = (Vec::new(), vec![0.0; places * block], vec![false; places * block]);
        for entry in 0..len {
            let index: Vec<usize> = shape[..rank].iter().map(|&size| self.below(size)).collect();
            let place = index.iter().zip(shape).fold(0, |place, (at, size)| place * size + at);
            (0..block).for_each(|at| dense[place * block + at] += numbers[entry * block + at]);
            stored[place * block..][..block].fill(true);
            indices.extend(index);
        }
        let indices = Tensor::from_scalars(indices, self.pick(&[DType::I64, DType::I32, DType::U16]), &[len, rank])?;
        let sparse = SparseTensor::from_coo(&indices, &values, shape)?;
        Ok(Twins { sparse, dense: self.host(&dense, shape)?, stored: Tensor::from_vec(stored, shape)? })
    }
}

pub fn numbers(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.to_scalars()?.iter().map(|value| value.to_f64()).collect())
}

/// The dense form, after checking that the entries are distinct and in order.
pub fn densified(sparse: Result<SparseTensor<Var>>) -> Result<Var> {
    let sparse = sparse?;
    let indices = sparse.indices()?.to_vec::<i64>()?;
    assert!(indices.chunks(sparse.sparse_rank().max(1)).is_sorted_by(|a, b| a < b), "{sparse:?} has {indices:?}");
    sparse.to_dense()
}

/// Runs a property, which gives a result and the dense one expected, for many seeds.
pub fn check(dtypes: &[DType], property: impl Fn(&mut Draw) -> Result<(Var, Tensor)>) {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { 48 };
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let case = |seed: u64| {
        // Compiling shaders takes most of the time, so the GPU gets about half of the cases.
        let devices = if seed >> 63 == 0 { &DEVICES[..] } else { &DEVICES[..2] };
        for device in devices {
            compare_values(&mut Draw::new(seed, device, dtypes[seed as usize % dtypes.len()]), &property)?;
        }
        compare_gradients(seed, devices, &property)
    };
    TestRunner::new(config).run(&any::<u64>(), |seed| case(seed).map_err(TestCaseError::from)).unwrap();
}

fn compare_values(draw: &mut Draw, property: impl Fn(&mut Draw) -> Result<(Var, Tensor)>) -> Result<()> {
    let (found, expected) = property(draw)?;
    let found = found.tensor()?;
    assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
    let tolerance = match draw.dtype {
        DType::F16 => 1e-2,
        DType::F32 => 1e-5,
        _ => 1e-12,
    };
    let expected = numbers(&expected)?;
    let scale = expected.iter().filter(|want| want.is_finite()).fold(1.0, |scale, want| want.abs().max(scale));
    for (at, (got, want)) in numbers(found)?.into_iter().zip(expected).enumerate() {
        let is_close = got == want || (got - want).abs() <= tolerance * scale || got.is_nan() && want.is_nan();
        assert!(is_close, "{:?} gives {got} for {want} at element {at} of {found:?}", draw.device);
    }
    Ok(())
}

/// Compares the slope of a weighted sum of the result along a random direction, from the gradients on each device,
/// with central differences of the dense result in `f64`.
fn compare_gradients(
    seed: u64,
    devices: &[Device],
    property: impl Fn(&mut Draw) -> Result<(Var, Tensor)>,
) -> Result<()> {
    const STEP: f64 = 1e-7;
    let weight = |at: usize| (at as f64 + 1.0).sin();
    let total = |nudge| {
        let dense = property(&mut Draw { nudge, ..Draw::new(seed, &DEVICES[1], DType::F64) })?.1;
        Ok::<f64, tensor_core::Error>(numbers(&dense)?.iter().enumerate().map(|(at, value)| weight(at) * value).sum())
    };
    let expected = (total(STEP)? - total(-STEP)?) / (2.0 * STEP);
    for device in devices.iter().filter(|_| expected.is_finite()) {
        let mut draw = Draw::new(seed, device, if device.uses_host_memory() { DType::F64 } else { DType::F32 });
        let result = property(&mut draw)?.0;
        let value = result.tensor()?;
        let weights = Tensor::from_scalars((0..value.len()).map(weight), value.dtype(), value.shape())?;
        let loss = result.mul(Var::from(weights))?.sum(.., false)?;
        let gradients = if loss.requires_grad() { loss.backward()? } else { Default::default() };
        let (mut slope, mut scale) = (0.0, 1.0);
        for (parameter, direction) in &draw.parameters {
            let gradient = gradients.get(parameter).map_or(Ok(Vec::new()), numbers)?;
            for term in gradient.iter().zip(direction).map(|(a, b)| a * b) {
                (slope, scale) = (slope + term, scale + term.abs());
            }
        }
        assert!((slope - expected).abs() <= 1e-4 * scale, "{device:?} gives a slope of {slope} for {expected}");
    }
    Ok(())
}
