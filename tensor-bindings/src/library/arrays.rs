//! The operations on dense tensors that only Python has. The npm package has no room for them.

use tensor_autograd::prelude::*;
use tensor_core::ops::{RoiAlign, Sampling};
use tensor_core::{Error, Result};
use tensor_linalg::{Linalg, MatrixNorm};

use super::arguments::{Argument, Arguments, Axes, Operand, choose, either, unknown};
use super::dense::{along, pair};
use super::table::{Signature, methods};

/// The methods that a dense tensor has beside [`dense_methods`](super::dense_methods). The other operations here are
/// functions of a module, whose callers spell their arguments as NumPy does.
pub fn methods() -> Vec<&'static Signature> {
    [TO_ONE, TO_SEVERAL].into_iter().flatten().collect()
}

/// As [`dense`](super::dense), with these operations too.
pub fn dense(name: &str, args: &mut Arguments) -> Result<Argument> {
    let is_in = |tables: &[&[Signature]]| tables.iter().copied().flatten().any(|method| method.name == name);
    let list = |vars: Vec<Var>| Argument::List(vars.into_iter().map(Argument::Dense).collect());
    match name {
        "einsum" => {
            let (equation, operands): (String, Vec<Var>) = (args.take("the equation")?, args.take("the operands")?);
            Var::einsum(&equation, &Vec::from_iter(&operands)).map(Argument::Dense)
        }
        "meshgrid" => Var::meshgrid(&args.take::<Vec<Var>>("the vectors")?).map(list),
        "hann_window" => Tensor::hann_window(args.take("the length")?).map(|window| Argument::Dense(window.into())),
        "mel_bank" => {
            let (bands, frame, rate) = (args.take("bands")?, args.take("frame")?, args.take("the sample rate")?);
            let bank = Tensor::mel_bank(bands, frame, rate, args.take("low")?..args.take("high")?)?;
            Ok(Argument::Dense(bank.into()))
        }
        _ if is_in(&[TO_ONE, FUNCTIONS]) => to_one(name, &args.take("the tensor")?, args).map(Argument::Dense),
        _ if is_in(&[TO_SEVERAL, DECOMPOSITIONS]) => to_several(name, &args.take("the tensor")?, args).map(list),
        _ => super::dense(name, args),
    }
}

/// A number takes the type of `x`, by the rules of arithmetic.
fn tensor_of(operand: Operand, x: &Var) -> Result<Var> {
    match operand {
        Operand::Dense(tensor) => Ok(tensor),
        Operand::Number(number) => x.scalar_like(0)?.add(number),
    }
}

methods! {
    TO_ONE, fn to_one(name, x: Var, args) -> Var, else function(name, x, args);

    /// The inverse hyperbolic sine.
    asinh() => x.asinh();
    /// The inverse hyperbolic cosine.
    acosh() => x.acosh();
    /// The inverse hyperbolic tangent.
    atanh() => x.atanh();
    /// Whether each element is neither infinite nor NaN.
    is_finite() => x.is_finite();
    /// Whether each float is below 0 or is -0.
    signbit() => x.signbit();
    /// The magnitude of each float, with the sign of `other`.
    copysign(other: Operand) => either!(other; x.copysign(other));
    /// `sqrt(x^2 + other^2)`, without overflow.
    hypot(other: Operand) => either!(other; x.hypot(other));
    /// `log(e^x + e^other)`, without overflow.
    logaddexp(other: Operand) => either!(other; x.logaddexp(other));
    /// Shifts bits left.
    shl(other: Operand) => either!(other; x.shl(other));
    /// Shifts bits right.
    shr(other: Operand) => either!(other; x.shr(other));
    /// Whether `|x - other| <= atol + rtol * |other|`.
    isclose(other: Operand, rtol: f64 = 1e-5, atol: f64 = 1e-8) => x.isclose(&tensor_of(other, x)?, rtol, atol);

    /// The median of floats along some axes, or all.
    median(axis: Axes = None, keepdims: bool = false) => x.median(axis.of(x.ndim()?), keepdims);
    /// How many elements are not zero.
    count_nonzero(axis: Axes = None, keepdims: bool = false) => x.count_nonzero(axis.of(x.ndim()?), keepdims);
    /// The running product along an axis, or of all elements in row-major order.
    cumprod(axis: Option<i64> = None) => along(x, axis, false, |x, axis| x.cumprod(axis));
    /// Each element less the one before it along an axis.
    diff(axis: i64 = -1) => x.diff(axis);
    /// The indices that sort an axis. Equal elements keep their order.
    argsort(axis: i64 = -1, descending: bool = false) => x.argsort(axis, descending);
    /// Where each of `values` goes in the sorted last axis: on the "left" or the "right" of equal elements.
    searchsorted(values: Operand, side: String = "left") => {
        let right = choose("the side", &side, &[("left", false), ("right", true)])?;
        x.searchsorted(&tensor_of(values, x)?, right)
    };
    /// Whether each element equals any of `others`.
    isin(others: Var) => x.isin(&others);
    /// How often each of 0, 1, 2 and so on occurs in this vector, or the sum of the `weights` beside it.
    bincount(weights: Option<Var> = None, minlength: usize = 0) => x.bincount(weights.as_ref(), minlength);

    /// Moves one axis to another position.
    moveaxis(source: i64, destination: i64) => x.move_axis(source, destination);
    /// Moves elements towards the end of an axis, or of all in row-major order, and the last ones round to the front.
    roll(shift: i64, axis: Option<i64> = None) => along(x, axis, false, |x, axis| x.roll(axis, shift))?.reshape(x.dims()?);
    /// Repeats each element along an axis, or all in row-major order.
    repeat(count: usize, axis: Option<i64> = None) => along(x, axis, false, |x, axis| x.repeat_interleave(axis, count));

    /// The product of each element of this vector with each of another.
    outer(other: Var) => x.outer(&other);
    /// The dot products along the last axis.
    vecdot(other: Var) => x.vecdot(&other);
    /// The cross products along the last axis.
    cross(other: Var) => x.cross(&other);
    /// The matrix that has this vector as a diagonal, or a diagonal of this matrix.
    diag(offset: i64 = 0) => x.diag(offset);
    /// A diagonal of the last two axes.
    diagonal(offset: i64 = 0) => x.diagonal(offset);
    /// The matrices that have the last axis as a diagonal.
    diag_embed(offset: i64 = 0) => x.diag_embed(offset);
    /// The sum of a diagonal of the last two axes.
    trace(offset: i64 = 0) => x.trace(offset);

    /// Reads `[n, c, h, w]` at the `(x, y)` of `[n, rows, columns, 2]`, each from -1 to 1. The options are PyTorch's.
    grid_sample(grid: Var, mode: String = "bilinear", padding_mode: String = "zeros", align_corners: bool = false) => {
        let modes = [("bilinear", Sampling::LINEAR), ("nearest", Sampling::NEAREST), ("bicubic", Sampling::CUBIC)];
        let how = choose("the mode", &mode, &modes)?;
        let paddings = [("zeros", how), ("border", how.border()), ("reflection", how.reflection())];
        let how = choose("the padding mode", &padding_mode, &paddings)?;
        x.grid_sample(&grid, if align_corners { how.align_corners() } else { how })
    };
    /// The indices of these `[n, 4]` boxes, the best first, but for those that overlap a better one of their class.
    nms(scores: Var, iou_threshold: f64, classes: Option<Var> = None) => x.nms(&scores, classes.as_ref(), iou_threshold);
    /// Pools `[k, 4]` boxes, each in one of these `[n, c, h, w]` images, to `[k, c, *size]`. The options are torchvision's.
    roi_align(boxes: Var, images: Var, size: Vec<usize>, spatial_scale: f64 = 1.0, sampling_ratio: usize = 0, aligned: bool = false) => {
        let &[rows, columns] = size.as_slice() else { return Err(Error::Argument("the size must be (rows, columns)".into())) };
        x.roi_align(&boxes, &images, RoiAlign::new(rows, columns).scale(spatial_scale).samples(sampling_ratio).aligned(aligned))
    };
}

methods! {
    TO_SEVERAL, fn to_several(name, x: Var, args) -> Vec<Var>, else decomposition(name, x, args);

    /// The largest element along an axis, and where it first occurs.
    max_with_indices(axis: i64, keepdims: bool = false) => x.max_with_indices(axis, keepdims).map(pair);
    /// The smallest element along an axis, and where it first occurs.
    min_with_indices(axis: i64, keepdims: bool = false) => x.min_with_indices(axis, keepdims).map(pair);
    /// Each slice along an axis, without that axis.
    unstack(axis: i64 = 0) => x.unstack(axis);
}

methods! {
    FUNCTIONS, fn function(name, x: Var, args) -> Var, else unknown();

    /// A row of coordinates for each axis.
    nonzero() => x.nonzero();
    /// With a first axis for the shares.
    quantile(q: Vec<f64>, axis: Axes, keepdims: bool) => x.quantile(&q, axis.of(x.ndim()?), keepdims);
    /// Over these pairs of axes.
    tensordot(other: Var, axes: Vec<i64>, other_axes: Vec<i64>) => x.tensordot(&other, axes, other_axes);

    /// Of complex numbers.
    fft(n: Option<usize>, axis: i64) => x.fft(axis, n);
    /// To complex numbers.
    ifft(n: Option<usize>, axis: i64) => x.ifft(axis, n);
    /// Of real numbers.
    rfft(n: Option<usize>, axis: i64) => x.rfft(axis, n);
    /// To real numbers.
    irfft(n: Option<usize>, axis: i64) => x.irfft(axis, n);
    /// Of frames.
    stft(window: Var, hop: usize) => x.stft(&window, hop);
    /// From frames.
    istft(window: Var, hop: usize) => x.istft(&window, hop);

    /// An exact solution.
    solve(b: Var) => x.solve(&b);
    /// The nearest solution.
    lstsq(b: Var, rtol: Option<f64>) => x.lstsq(&b, rtol);
    /// The inverse.
    inv() => x.inv();
    /// The pseudo-inverse.
    pinv(rtol: Option<f64>) => x.pinv(rtol);
    /// The determinant.
    det() => x.det();
    /// The lower triangle.
    cholesky() => x.cholesky();
    /// The singular values.
    svdvals() => x.svdvals();
    /// The eigenvalues.
    eigvalsh() => x.eigvalsh();
    /// The rank.
    matrix_rank(rtol: Option<f64>) => x.matrix_rank(rtol);
    /// An integer power.
    matrix_power(n: i64) => x.matrix_power(n);
    /// The norm of this name, or else of this order.
    matrix_norm(named: Option<String>, ord: f64) => {
        let norms = [("fro", MatrixNorm::Frobenius), ("nuc", MatrixNorm::Nuclear)];
        x.matrix_norm(named.map_or(Ok(MatrixNorm::Order(ord)), |named| choose("ord", &named, &norms))?)
    };
}

methods! {
    DECOMPOSITIONS, fn decomposition(name, x: Var, args) -> Vec<Var>, else unknown();

    /// The values, their indices, the inverse and the counts.
    unique(axis: Option<i64>) => {
        let found = axis.map_or_else(|| x.unique(), |axis| x.unique_along(axis))?;
        Ok(vec![found.values, found.indices, found.inverse, found.counts])
    };
    /// The sign and the logarithm.
    slogdet() => x.slogdet().map(pair);
    /// `q` and `r`.
    qr(complete: bool) => x.qr(complete).map(pair);
    /// `u`, `s` and `vt`.
    svd(full_matrices: bool) => x.svd(full_matrices).map(|(u, s, vt)| vec![u, s, vt]);
    /// The values and the vectors.
    eigh() => x.eigh().map(pair);
}
