//! The sparse ops, on matrices with empty rows and with rows that are cut into pieces.

use tensor_core::internal::Sides;
use tensor_core::op::{Csr, Op, SparseOp};

use super::*;

fn number() -> impl Strategy<Value = DType> {
    prop_oneof![3 => float(), 1 => Just(DType::F64), 1 => Just(DType::I32), 1 => Just(DType::I64)]
}

fn matrix(random: &mut Random, height: usize, width: usize) -> Result<Csr> {
    let (mut offsets, mut columns) = (vec![0], Vec::new());
    let is_band = random.below(3) == 0;
    for _ in 0..height {
        let (percent, start) = (random.pick(&[0, 5, 5, 20, 95]), random.below(width + 1) as i32);
        let band = start..start + random.below(20) as i32;
        columns.extend(
            (0..width as i32).filter(|at| if is_band { band.contains(at) } else { random.below(100) < percent }),
        );
        offsets.push(columns.len() as i32);
    }
    Csr::new(&Tensor::vector(offsets), &Tensor::vector(columns), width)
}

fn check_op(op: SparseOp, random: &mut Random, shapes: [&[usize]; 2], dtype: DType) -> Result<()> {
    let inputs = [random.tensor(shapes[0], dtype)?, random.tensor(shapes[1], dtype)?];
    check_eager(&inputs, tolerance(dtype), |x| Tensor::apply(Op::Sparse(op.clone()), &[&x[0], &x[1]]))
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn products_with_dense_matrices_match(
        m in size(9), k in size(70), n in prop_oneof![Just(1), size(20), 120..150usize], dtype in number(), seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let csr = matrix(random, m, k)?;
        check_op(SparseOp::SpMM(csr.clone()), random, [&[csr.len()], &[k, n]], dtype)?;
        check_op(SparseOp::Sddmm(csr), random, [&[m, n], &[k, n]], dtype)?;
    }

    #[test]
    fn products_of_sparse_matrices_match(m in size(30), k in size(30), n in size(60), dtype in number(), seed: u64) {
        let random = &mut Random::new(seed);
        let matrices = [matrix(random, m, k)?, matrix(random, k, n)?, matrix(random, m, n)?];
        let (left, right) = (matrices[0].len(), matrices[1].len());
        check_op(SparseOp::SpGemm(matrices), random, [&[left], &[right]], dtype)?;
    }

    #[test]
    fn merges_match(len in size(5000), n in 0..3usize, subtract: bool, dtype in number(), seed: u64) {
        let random = &mut Random::new(seed);
        let flags: Vec<u8> = (0..len).map(|_| 1 + random.below(3) as u8).collect();
        let [left, right] = [1, 2].map(|bit| flags.iter().filter(|&flag| flag & bit != 0).count());
        let sides = Sides::new(&Tensor::vector(flags))?;
        check_op(SparseOp::Merge { sides, subtract }, random, [&[left, n], &[right, n]], dtype)?;
    }
}

#[test]
fn positions_that_a_kernel_could_not_trust_are_refused() {
    let new = |offsets: &[i32], columns: &[i32]| Csr::new(&Tensor::vector(offsets), &Tensor::vector(columns), 3);
    assert!(new(&[0, 1, 2], &[2, 0]).is_ok());
    for (offsets, columns) in [(&[0, 1, 2][..], [3, 0]), (&[0, 2], [0, -1]), (&[0, 3, 2], [0, 0]), (&[1, 2], [0, 0])] {
        assert!(new(offsets, &columns).is_err(), "{offsets:?} {columns:?}");
    }
}
