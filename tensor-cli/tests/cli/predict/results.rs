//! The columns of results, and each format.

use tensor_core::io;

use super::DIFFERENCE;
use crate::Folder;

/// The two columns are the probabilities.
const CLASSIFIER: &str = r#"(float[n, 2] x) => (label, p) {
    label = ArgMax <axis = 1, keepdims = 0> (x)
    maps = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "yes"]> (x)
    p = Identity (maps)
}"#;
const TABLE: &str = "label,a,b\nfirst,0.25,0.75\nsecond,1,0\n";

#[test]
fn a_zip_map_is_a_column_for_each_class() {
    let folder = Folder::with_model(CLASSIFIER);
    let results = |table: &str, options: &str| folder.score(table, options).succeeds().stdout;
    assert_eq!(results(TABLE, "--keep label"), "label_kept,label,p_no,p_yes\nfirst,1,0.25,0.75\nsecond,0,1.0,0.0\n");
    assert_eq!(results(TABLE, "--keep label --top 1"), "label,label_1,probability_1\nfirst,yes,0.75\nsecond,no,1.0\n");
    assert_eq!(results("a,b\n", ""), "label,p_no,p_yes\n");
}

#[test]
fn text_that_looks_like_a_formula_stays_text_in_csv_alone() {
    let folder = Folder::with_model(DIFFERENCE);
    let table = "=id,a,b\n=1+1,0,1\n@me,0,1\n-2+3,0,1\n-2.5,0,1\n";
    let results = folder.score(table, "--keep =id").succeeds().stdout;
    assert_eq!(results, "'=id,y\n'=1+1,-1.0\n'@me,-1.0\n'-2+3,-1.0\n-2.5,-1.0\n");
    folder.score(table, "--keep =id -o out.jsonl").succeeds();
    assert_eq!(folder.text("out.jsonl").lines().next(), Some(r#"{"=id":"=1+1","y":-1.0}"#));
}

#[test]
fn an_npy_file_holds_one_result_with_nan_for_a_row_that_failed() {
    let folder = Folder::with_model(CLASSIFIER);
    folder.score("a,b\n0.25,0.75\n?,1\n", "--value p --on-error keep -o out.npy").succeeds();
    let array = io::load_npy(folder.path("out.npy")).unwrap();
    let values = array.to_vec::<f32>().unwrap();
    assert!(array.shape() == [2, 2] && values[..2] == [0.25, 0.75] && values[2..].iter().all(|value| value.is_nan()));
    folder.score("a,b\n1,0\n", "-o out.npy").fails(1, "choose with --value");
}

#[test]
fn the_results_cannot_replace_the_data() {
    let folder = Folder::with_model(DIFFERENCE);
    folder.score("a,b\n1,2\n", "-o in.csv").fails(1, "would destroy the input");
    assert_eq!(folder.text("in.csv"), "a,b\n1,2\n");
}

#[test]
fn an_output_with_no_axis_for_the_rows_needs_a_run_for_each() {
    let folder = Folder::with_model("(float[n] x) => (y) { y = ReduceSum <keepdims = 0> (x) }");
    folder.score("x\n1\n2\n", "").fails(1, "give --batch-size 1");
    assert_eq!(folder.score("x\n1\n2\n", "--batch-size 1").succeeds().stdout, "y\n1.0\n2.0\n");
}

#[test]
#[cfg(feature = "parquet")]
fn parquet_keeps_types_gaps_and_lists() {
    let folder = Folder::with_model("(float[n, 2] x) => (y) { y = Neg (x) }");
    let table = "{\"id\": 7, \"x\": [1, 2]}\n{\"id\": null, \"x\": [3, 4]}\n{\"id\": 9, \"x\": [5]}\n";
    folder.score(table, "--keep id --on-error keep -o out.parquet").succeeds();
    let outcome = folder.run("predict model.onnx out.parquet --input x=y --keep id --on-error skip -o out.jsonl");
    assert!(outcome.succeeds().stderr.contains("row 3: "));
    assert_eq!(folder.text("out.jsonl"), "{\"id\":7,\"y\":[1.0,2.0]}\n{\"id\":null,\"y\":[3.0,4.0]}\n");
}

#[test]
#[cfg(not(feature = "parquet"))]
fn parquet_names_its_feature() {
    Folder::with_model(DIFFERENCE).score("a,b\n1,2\n", "-o out.parquet").fails(1, "the `parquet` feature");
}
