//! Classifies the papers of the Cora citation graph with a graph convolutional network (Kipf and Welling, 2017).
//!
//! Cora was collected by McCallum and others (2000), and prepared in this form by Sen and others (2008). Point the
//! example at a folder with its `cora.content` and `cora.cites`, or let `cargo xtask cora` fetch them:
//!
//! ```sh
//! cargo xtask cora
//! cargo run --release --example gcn -- target/cora
//! ```

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tensor_autograd::nn::{Dropout, Linear};
use tensor_autograd::optim::{Adam, Optimizer};
use tensor_autograd::prelude::*;
use tensor_autograd::{loss, manual_seed, module, no_grad};
use tensor_core::Generator;
use tensor_sparse::SparseTensor;

// The paper's settings.
const HIDDEN: usize = 16;
const EPOCHS: usize = 200;
const LABELS_PER_CLASS: usize = 20;

struct Graph {
    /// `D^-1/2 (A + I) D^-1/2`, for undirected edges `A` and degrees `D`.
    adjacency: SparseTensor<Var>,
    /// The words of each paper, scaled to sum to one.
    features: SparseTensor<Var>,
    labels: Vec<i64>,
    classes: usize,
}

impl Graph {
    fn load(folder: &Path, device: &Device) -> Result<Self> {
        let read = |name: &str| {
            let path = folder.join(name);
            std::fs::read_to_string(&path)
                .with_context(|| format!("cannot read {}: run `cargo xtask cora`", path.display()))
        };
        let (content, cites) = (read("cora.content")?, read("cora.cites")?);
        let (mut papers, mut classes, mut labels, mut words, mut width) =
            (HashMap::new(), HashMap::new(), vec![], vec![], 0);
        for (line, fields) in records(&content) {
            let [id, flags @ .., class] = &fields[..] else { bail!("cora.content: line {line} lacks a class") };
            let (paper, next_class) = (labels.len(), classes.len() as i64);
            ensure!(papers.insert(*id, paper as i64).is_none(), "cora.content: line {line} repeats paper {id}");
            ensure!(paper == 0 || flags.len() == width, "cora.content: line {line} does not have {width} words");
            ensure!(flags.iter().all(|flag| ["0", "1"].contains(flag)), "cora.content: line {line} is not all 0 and 1");
            width = flags.len();
            words.extend((0..width).filter(|&word| flags[word] == "1").flat_map(|word| [paper as i64, word as i64]));
            labels.push(*classes.entry(*class).or_insert(next_class));
        }
        let mut links = Vec::new();
        for (line, ids) in records(&cites) {
            let found: Option<Vec<i64>> = ids.iter().map(|id| papers.get(id).copied()).collect();
            links.extend(
                found
                    .filter(|pair| pair.len() == 2)
                    .with_context(|| format!("cora.cites: line {line} is not two known papers"))?,
            );
        }

        let nodes = labels.len();
        let ones = |pairs: Vec<i64>, width: usize| {
            let values = Tensor::ones(&[pairs.len() / 2], DType::F32)?.to(device)?;
            SparseTensor::from_coo(&Tensor::from_vec(pairs, &[values.len(), 2])?, &values, &[nodes, width])
        };
        let (words, links) = (ones(words, width)?, ones(links, nodes)?);
        let edges = links.add(&links.t()?)?.add(&SparseTensor::eye(nodes, DType::F32)?)?.map_stored(Tensor::sign)?;
        let scale = edges.sum(1, true)?.to_dense()?.rsqrt()?;
        Ok(Self {
            adjacency: edges.mul(&scale)?.mul(&scale.t()?)?.lift()?,
            features: words.div_stored(&words.sum(1, true)?)?.lift()?,
            labels,
            classes: classes.len(),
        })
    }

    /// A few papers of each class, drawn at random, to train on, and all the others to test on.
    fn split(&self) -> Result<[Vec<i64>; 2]> {
        let mut seen = vec![0; self.classes];
        let order = Generator::new(0).permutation(self.labels.len())?.to_vec::<i64>()?;
        let is_early = |&paper: &i64| {
            let count = &mut seen[self.labels[paper as usize] as usize];
            *count += 1;
            *count <= LABELS_PER_CLASS
        };
        Ok(order.into_iter().partition(is_early).into())
    }
}

/// The number and the fields of each line that has any.
fn records(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    (1..)
        .zip(text.lines().map(|line| line.split_ascii_whitespace().collect::<Vec<_>>()))
        .filter(|(_, fields)| !fields.is_empty())
}

struct Network {
    first: Linear,
    second: Linear,
    dropout: Dropout,
}
module!(Network { first, second, dropout });

impl Network {
    /// The logits of some papers.
    fn forward(&self, graph: &Graph, papers: &Tensor) -> tensor_core::Result<Var> {
        let features = graph.features.map_stored(|values| self.dropout.forward(values))?;
        let hidden = graph.adjacency.matmul(&features.matmul(&self.first.weight.t()?)?)?.relu()?;
        let logits = graph.adjacency.matmul(&self.second.forward(&self.dropout.forward(&hidden)?)?)?;
        logits.index_select(0, &papers.into())
    }
}

/// Trains a network, and gives the share of the test papers that it gets right.
fn train(folder: &Path, epochs: usize) -> Result<f32> {
    let device = tensor_cpu::device();
    let graph = Graph::load(folder, &device)?;
    let [known, unknown] = graph.split()?.map(Tensor::vector);
    ensure!(!unknown.is_empty(), "there are too few papers to test on");
    println!("{} papers, {} edges, {} labels known", graph.labels.len(), graph.adjacency.nnz(), known.len());
    let labels = Tensor::vector(graph.labels.as_slice()).to(&device)?;

    manual_seed(0);
    let first = Linear::new(graph.features.shape()[1], HIDDEN)?.without_bias();
    let mut net =
        Network { first, second: Linear::new(HIDDEN, graph.classes)?.without_bias(), dropout: Dropout::new(0.5)? };
    net.move_to(&device)?;
    let mut adam = Optimizer::new(Adam::new(0.01)).group("first.*", Adam::new(0.01).weight_decay(5e-4));
    for epoch in 1..=epochs {
        let loss = loss::cross_entropy(&net.forward(&graph, &known)?, labels.index_select(0, &known)?)?;
        adam.step(&mut net, &loss.backward()?)?;
        if epoch % 20 == 0 {
            println!("epoch {epoch}: loss {:.3}", loss.item::<f32>()?);
        }
    }
    net.eval();
    let guesses = no_grad(|| net.forward(&graph, &unknown))?.tensor()?.argmax(1, false)?;
    let accuracy = guesses.eq(labels.index_select(0, &unknown))?.cast(DType::F32)?.mean(.., false)?.item::<f32>()?;
    println!("{:.1}% of the other {} papers right", 100.0 * accuracy, unknown.len());
    Ok(accuracy)
}

fn main() -> Result<()> {
    train(&std::env::args_os().nth(1).map_or("target/cora".into(), PathBuf::from), EPOCHS).map(drop)
}

#[test]
#[ignore = "needs `cargo xtask cora`"]
fn a_short_run_classifies_most_papers() -> Result<()> {
    assert!(train(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/cora")), 60)? > 0.7);
    Ok(())
}
