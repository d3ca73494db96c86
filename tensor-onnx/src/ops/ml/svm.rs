//! Support vector machines, laid out as in LIBSVM.

use tensor_core::TensorType;
use tensor_core::prelude::*;

use super::attributes::{any_of, floats_or, one_of, rows};
use super::linear::weighted;
use super::scores::{Transform, both_sides, class_labels, classified};
use crate::error::{bail, ensure};
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const ML: &[Entry] = &[multi("SVMClassifier", 1, classifier), op("SVMRegressor", 1, regressor)];

// LIBSVM's limits for turning pairwise probabilities into one distribution. It stops early, so results match only
// if these do.
const MIN_PROBABILITY: f64 = 1e-7;
const MAX_ROUNDS: usize = 100;
const TOLERANCE: f64 = 0.005;

#[derive(Clone)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

/// `[rows, count]`: the kernel of each row with each support vector.
fn similarities(node: &Node, count: usize) -> Result<Expr> {
    let x = rows(node, DType::F32)?;
    let vectors = Expr::from(one_of(node, &["support_vectors"])?.reshape([count as i64, -1])?);
    let (gamma, offset, degree) = match node.attr_or("kernel_params", Vec::<f64>::new())?[..] {
        [] => (0.0, 0.0, 0.0),
        [gamma, offset, degree] => (gamma, offset, degree),
        ref other => bail!(Argument, "kernel_params must have 3 entries, but is {other:?}"),
    };
    let kernels = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Sigmoid),
    ];
    let products = x.matmul(&vectors.t()?)?;
    match node.choice("kernel_type", &kernels)? {
        Kernel::Linear => Ok(products),
        Kernel::Polynomial => (products * gamma + offset).pow(degree),
        Kernel::Sigmoid => (products * gamma + offset).tanh(),
        Kernel::Radial => {
            // Distances come from a matrix product. Moving the origin among the vectors keeps it from cancelling.
            let centre = vectors.mean(0, true)?;
            let (x, vectors) = (x - &centre, (vectors - centre).t()?);
            let distances = x.square()?.sum(1, true)? + vectors.square()?.sum(0, true) - x.matmul(&vectors)? * 2;
            (distances.relu()? * -gamma).exp()
        }
    }
}

fn regressor(node: &Node) -> Result<Expr> {
    let sums = match node.attr_or("n_supports", 0)? {
        0 => weighted(node, 1)?,
        count => similarities(node, count)?.matmul(&Expr::from(one_of(node, &["coefficients"])?).unsqueeze(1)?)?,
    };
    let y = sums.add(floats_or(node, "rho", 0.0))?;
    Transform::of(node)?.apply(&if node.attr_or("one_class", false)? { y.gt(0)?.where_(1.0, -1.0)? } else { y })
}

/// Each pair of classes, in the order of their decisions.
fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

fn per_pair(classes: usize, value: impl Fn(usize, usize) -> usize) -> Expr {
    Tensor::vector(pairs(classes).map(|(first, second)| value(first, second) as i64).collect::<Vec<_>>()).into()
}

fn classifier(node: &Node) -> Result<Vec<Expr>> {
    let (classes, counts) = (class_labels(node)?.len(), node.attr_or("vectors_per_class", Vec::<usize>::new())?);
    let total = counts.iter().fold(0usize, |total, &count| total.saturating_add(count));
    if total == 0 {
        let scores = weighted(node, classes)?.add(floats_or(node, "rho", 0.0))?;
        return classified(node, &scores, &scores);
    }
    let rho = one_of(node, &["rho"])?;
    let fits = counts.len() == classes && rho.len() == classes * (classes - 1) / 2;
    ensure!(fits, Argument, "{classes} classes do not fit {} vector counts and {} offsets", counts.len(), rho.len());

    // Each class's vectors have a coefficient for each other class. A decision sums the shares of its two classes.
    let coefficients = Expr::from(one_of(node, &["coefficients"])?.reshape([classes - 1, total])?).split(1, &counts)?;
    let similarities = similarities(node, total)?.split(1, &counts)?;
    let shares = similarities.iter().zip(&coefficients).map(|(own, weights)| own.matmul(&weights.t()?));
    let shares = Expr::concat(&shares.collect::<Result<Vec<_>>>()?, 1)?;
    let share = |column: &dyn Fn(usize, usize) -> usize| shares.index_select(1, &per_pair(classes, column));
    let decisions = share(&|a, b| a * (classes - 1) + b - 1)? + share(&|a, b| b * (classes - 1) + a) + Expr::from(rho);

    let winners =
        decisions.gt(0)?.where_(per_pair(classes, |first, _| first), per_pair(classes, |_, second| second))?;
    let no_votes = winners.scalar_like(0)?.broadcast_to([winners.dim(0)?, classes.into()])?;
    let votes = no_votes.scatter_add(1, &winners, &winners.full_like(1)?)?;
    let scores = match any_of(node, &["prob_a"])? {
        Some(slopes) => {
            let odds = &decisions * Expr::from(slopes) + floats_or(node, "prob_b", 0.0);
            probabilities(node, &odds.neg()?.sigmoid()?.cast(DType::F64)?, classes)?
        }
        None if classes == 2 => both_sides(&decisions)?,
        None => decisions,
    };
    classified(node, &votes, &scores)
}

fn probabilities(node: &Node, wins: &Expr, classes: usize) -> Result<Expr> {
    let wins = wins.clamp(MIN_PROBABILITY, 1.0 - MIN_PROBABILITY)?;
    node.host([&wins], TensorType::new(DType::F64, [wins.dim(0)?, classes.into()]), move |[wins]| {
        let rows = wins.to_vec::<f64>()?.chunks(wins.shape()[1]).flat_map(|row| couple(row, classes)).collect();
        Tensor::from_vec(rows, &[wins.shape()[0], classes])
    })
}

/// The distribution `p` that best explains each pair's chance that its first class wins: the second method of Wu,
/// Lin and Weng (2004), which minimises `p' Q p` one class at a time.
fn couple(wins: &[f64], classes: usize) -> Vec<f64> {
    let mut q = vec![vec![0.0; classes]; classes];
    for ((a, b), &win) in pairs(classes).zip(wins) {
        q[a][a] += (1.0 - win) * (1.0 - win);
        q[b][b] += win * win;
        (q[a][b], q[b][a]) = (win * (win - 1.0), win * (win - 1.0));
    }
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut p = vec![1.0 / classes as f64; classes];
    for _ in 0..MAX_ROUNDS.max(classes) {
        let mut slopes: Vec<f64> = q.iter().map(|row| dot(row, &p)).collect();
        let level = dot(&slopes, &p);
        if slopes.iter().all(|slope| (slope - level).abs() < TOLERANCE / classes as f64) {
            break;
        }
        for (class, row) in q.iter().enumerate() {
            let step = (dot(&slopes, &p) - slopes[class]) / row[class];
            p[class] += step;
            p.iter_mut().for_each(|share| *share /= 1.0 + step);
            slopes.iter_mut().zip(row).for_each(|(slope, q)| *slope = (*slope + step * q) / (1.0 + step));
        }
    }
    p
}
