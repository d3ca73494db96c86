//! Matrix Market, `.npz` and ONNX, by hand and as round trips. `cargo xtask test-sparse` adds SciPy's files.

use std::io::Write;

use tensor_core::Result;
use tensor_core::io::save_npz;
use tensor_core::prelude::*;
use tensor_onnx::proto::{SparseTensorProto, TensorProto};
use tensor_sparse::{MatrixMarket, SparseTensor, Symmetry};

use crate::harness::*;
use crate::refusal;

fn read(kind: &str, body: &str) -> Result<SparseTensor> {
    SparseTensor::read_matrix_market(format!("%%MatrixMarket matrix {kind}\n{body}").as_bytes())
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_kind_of_matrix_market_file_is_read() -> Result<()> {
    for (kind, body, expected) in [
        ("coordinate real general", "2 2 3\n2 1 .5\n1 2 -1.5D1\n2 1 +2e0", &[0.0, -15.0, 2.5, 0.0][..]),
        ("coordinate integer symmetric", "2 2 2\n1 1 4\n2 1 7\n", &[4.0, 7.0, 7.0, 0.0]),
        ("coordinate integer symmetric", "2 2 1\n1 2 7\n", &[0.0, 7.0, 7.0, 0.0]),
        ("coordinate real skew-symmetric", "2 2 1\n2 1 7\n", &[0.0, -7.0, 7.0, 0.0]),
        ("coordinate pattern symmetric", "2 2 2\n2 1\n2 2\n", &[0.0, 1.0, 1.0, 1.0]),
        ("coordinate real general", "1 2 0\n", &[0.0, 0.0]),
        ("array real general", "2 3\n1\n2\n3\n0\n5\n6\n", &[1.0, 3.0, 5.0, 2.0, 0.0, 6.0]),
        ("array integer symmetric", "2 2\n1\n2\n3\n", &[1.0, 2.0, 2.0, 3.0]),
        ("array real skew-symmetric", "3 3\n1\n2\n3\n", &[0.0, -1.0, -2.0, 1.0, 0.0, -3.0, 2.0, 3.0, 0.0]),
        ("array real general", "0 99999999999999\n", &[]),
    ] {
        let x = read(kind, body)?;
        assert_eq!(x.dtype(), if kind.contains("integer") { DType::I64 } else { DType::F64 });
        assert_eq!(numbers(&x.to_dense()?)?, expected, "{kind}");
    }
    Ok(())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() -> Result<()> {
    let untidy: &[u8] = b"\xef\xbb\xbf%%MATRIXMARKET Matrix COORDINATE Real general \r\n% caf\xe9\r\n\r\n 2\t2  2\r\n\
        1 2 3\r\n  % late\r\n\r\n2 1 4\r\n\r\n";
    for bytes in [untidy.to_vec(), gzipped(untidy), [gzipped(&untidy[..70]), gzipped(&untidy[70..])].concat()] {
        assert_eq!(numbers(&SparseTensor::read_matrix_market(bytes.as_slice())?.to_dense()?)?, [0.0, 3.0, 4.0, 0.0]);
    }
    let mut damaged = gzipped(untidy);
    let checksum = damaged.len() - 8;
    damaged[checksum] ^= 1;
    assert!(refusal(SparseTensor::read_matrix_market(damaged.as_slice())).contains("cannot read"));
    // No part of a file may panic.
    (0..untidy.len()).for_each(|len| drop(SparseTensor::read_matrix_market(&untidy[..len])));
    Ok(())
}

#[test]
fn a_fault_is_named_with_its_line() {
    let general = "coordinate real general";
    for (kind, body, expected) in [
        (general, "%\n2 2 2\n1 1 1\n3 1 1\n", "line 5: row 3 is out of the range from 1 to 2"),
        (general, "2 2 1\n1 0 1\n", "line 3: column 0 is out of the range from 1 to 2"),
        (general, "2 2 2000000000\n1 1 1\n", "line 3: the file ends after 1 of the 2000000000 entries"),
        (general, "2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more than the 1 entries"),
        (general, "2 2 1\n1 1 1,5\n", "line 3: \"1,5\" is not a real number"),
        (general, "2 2 1\n1 1\n", "line 3: expected a row, a column and a value, but got \"1 1\""),
        (general, "2 -2 1\n", "line 2: \"-2\" is not a size"),
        (general, "2 2 9999999999\n", "line 2: 9999999999 entries are more than the limit"),
        (general, "", "line 1: the file ends before the line of sizes"),
        ("coordinate integer general", "2 2 1\n1 1 1.5\n", "line 3: \"1.5\" is not a 64-bit integer"),
        ("coordinate real symmetric", "2 3 0\n", "line 2: a symmetric matrix must be square"),
        ("coordinate real symmetric", "2 2 2\n2 1 1\n1 2 1\n", "line 4: a symmetric file lists one triangle"),
        ("coordinate real skew-symmetric", "2 2 1\n1 1 1\n", "line 3: the diagonal"),
        ("coordinate complex general", "1 1 0\n", "line 1: complex matrices are not supported"),
        ("array real general", "4000000000 4000000000\n1\n", "line 3: the file ends after 1 of"),
        ("array real general\r1 1\r1", "", "line 1: the lines end in a lone carriage return"),
        ("array real", "1 1\n1\n", "line 1: expected \"%%MatrixMarket matrix FORMAT FIELD SYMMETRY\""),
    ] {
        let text = refusal(read(kind, body));
        assert!(text.starts_with(expected), "{text:?} is not {expected:?}");
    }
    let lower = read(general, "2 2 1\n2 1 1\n").unwrap();
    let text = refusal(lower.to_matrix_market(MatrixMarket::coordinate().symmetry(Symmetry::Symmetric)));
    assert_eq!(text, "the matrix is not symmetric at [1, 0]");
}

#[test]
fn what_is_written_reads_back_exactly() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..24 {
        let draw =
            &mut Draw::new(seed, &DEVICES[seed as usize % DEVICES.len()], NUMBERS[seed as usize % NUMBERS.len()]);
        let (shape, side) = (draw.shape(1), draw.size());
        let (x, square) =
            (draw.sparse(&shape)?.sparse.lift::<Tensor>()?, draw.sparse(&[side; 2])?.sparse.lift::<Tensor>()?);
        let same = |a: SparseTensor, b: &SparseTensor| {
            assert_eq!((a.shape(), numbers(&a.to_dense()?)?), (b.shape(), numbers(&b.to_dense()?)?));
            Ok(())
        };
        x.save_npz(folder.path().join("x.npz"))?;
        same(SparseTensor::load_npz(folder.path().join("x.npz"))?, &x)?;
        same(SparseTensor::from_onnx(&x.to_onnx("x")?)?, &x)?;
        let (matrix, symmetry) = match seed % 3 {
            0 => (x.reshape(&[shape[0], shape[1..].iter().product()])?, Symmetry::General),
            1 => (square.add(&square.t()?)?, Symmetry::Symmetric),
            _ => (square.sub(&square.t()?)?, Symmetry::SkewSymmetric),
        };
        let path = folder.path().join(draw.pick(&["x.mtx", "x.mtx.gz"]));
        matrix.save_matrix_market(
            &path,
            draw.pick(&[MatrixMarket::coordinate(), MatrixMarket::array()]).symmetry(symmetry),
        )?;
        same(SparseTensor::load_matrix_market(&path)?, &matrix)?;
    }
    Ok(())
}

#[test]
fn onnx_positions_are_row_major_and_checked() -> Result<()> {
    let load = |positions: [i64; 2]| {
        let values = Some(TensorProto::from_tensor("x", &Tensor::vector([5, 6]))?);
        let indices = Some(TensorProto::from_tensor("", &Tensor::vector(positions))?);
        SparseTensor::from_onnx(&SparseTensorProto { values, indices, dims: vec![2, 3] })
    };
    assert_eq!(load([1, 5])?.indices()?.to_vec::<i64>()?, [0, 1, 1, 2]);
    assert_eq!(refusal(load([1, 6])), "entry 1: the index [6] is out of range for [6]");
    Ok(())
}

#[test]
fn a_damaged_npz_is_named() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, format) = (folder.path().join("x.npz"), Tensor::from_strings(vec!["csr".into()], &[])?);
    let arrays = [[2, 2].as_slice(), &[7, 8], &[0, 5], &[0, 1, 2]].map(Tensor::vector);
    let named: Vec<_> = [("format", &format)]
        .into_iter()
        .chain(["shape", "data", "indices", "indptr"].into_iter().zip(&arrays))
        .collect();
    for (count, expected) in
        [(5, "x.npz: entry 1: the index [1, 5] is out of range for [2, 2]"), (4, "it lacks \"indptr\"")]
    {
        save_npz(&path, named[..count].iter().copied())?;
        assert!(refusal(SparseTensor::load_npz(&path)).ends_with(expected));
    }
    Ok(())
}

#[test]
#[ignore = "`cargo xtask test-sparse` runs it between the two halves of xtask/python/sparse_files.py"]
fn scipys_files_are_read_and_written_again() -> Result<()> {
    for case in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../target/sparse-files")).unwrap() {
        let case = case.unwrap().path();
        let x = match ["scipy.mtx", "scipy.mtx.gz"].map(|name| case.join(name)).iter().find(|path| path.exists()) {
            Some(path) => SparseTensor::load_matrix_market(path)?,
            None => SparseTensor::load_npz(case.join("scipy.npz"))?,
        };
        let expected = tensor_core::io::load_npy(case.join("dense.npy"))?;
        assert_eq!((x.dtype(), x.shape()), (expected.dtype(), expected.shape()), "{case:?}");
        assert_eq!(x.to_dense()?.to_scalars()?, expected.to_scalars()?, "{case:?}");
        x.save_npz(case.join("ours.npz"))?;
        if x.rank() == 2 {
            let named = |start: &str| case.file_name().unwrap().to_string_lossy().starts_with(start);
            let kinds = [("symmetric", Symmetry::Symmetric), ("skew", Symmetry::SkewSymmetric)];
            let symmetry = kinds.iter().find(|(name, _)| named(name)).map_or(Symmetry::General, |kind| kind.1);
            x.save_matrix_market(case.join("ours.mtx.gz"), MatrixMarket::coordinate().symmetry(symmetry))?;
            x.save_matrix_market(case.join("ours-array.mtx"), MatrixMarket::array().symmetry(symmetry))?;
            x.drop_zeros()?.save_matrix_market(case.join("ours-pattern.mtx"), MatrixMarket::pattern())?;
        }
    }
    Ok(())
}
