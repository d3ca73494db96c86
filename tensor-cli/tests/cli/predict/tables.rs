//! Reading tables, and binding their columns.

use std::fs::File;
use std::process::Command;

use super::DIFFERENCE;
use crate::Folder;

/// It gives `x[0] + 10 * x[1]`.
const MATRIX: &str = "(float[n, 2] X) => (y) { w = Constant <value = float[2, 1] {1, 10}> ()  y = MatMul (X, w) }";

#[test]
fn a_table_gives_the_same_results_however_it_was_saved() {
    let folder = Folder::with_model(DIFFERENCE);
    let utf16 = Vec::from_iter("\u{feff}id\ta\tb\nx\t1234.5\t2\ny\t-3\t\n".encode_utf16().flat_map(u16::to_le_bytes));
    let tables: [&[u8]; 9] = [
        b"id,a,b\nx,1234.5,2\ny,-3,\n",
        "\u{feff}B ,other, A,ID\r\n2,?, 1234.5, x\r\n\r\nn/a,?,\u{2212}3,y".as_bytes(),
        b"id;a;b\rx;1.234,5;2\r;;\ry;-3;\r;;\r",
        b"sep=;\nid;a;b;\nx;1 234,5;2,0;\ny;(3);;\n",
        b"Sales, by region\n\nid,a,b\nx,\"1,234.5\",2\n   \ny,-3e0,NaN\n",
        b",id,a,b\n0,x,1234.5,2\n1,y,-3,\n",
        b"{\"id\": \"x\", \"a\": 1234.5, \"b\": 2}\n\n{\"a\": \"-3\", \"id\": \"y\"}\n",
        b"{\"id\": \"x\", \"a\": [1234.5], \"b\": 2}\r{\"A\": -3, \"id\": \"y\", \"b\": null}",
        &utf16,
    ];
    for table in tables {
        let results = folder.score(table, "--keep id").succeeds().stdout;
        assert_eq!(results, "id,y\nx,1232.5\ny,NaN\n", "{}", String::from_utf8_lossy(table));
    }
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_its_cause() {
    let folder = Folder::with_model(DIFFERENCE);
    let tables: [(&[u8], &str); 10] = [
        (b"a;b\n1.234;2\n", r#"row 2: column "a": "1.234" may have a fraction or thousands"#),
        (b"a,b\n\"1,234\",2\n", "may have a fraction or thousands"),
        (b"a,b\n1,2\n\n1,5,2\n", "row 4: the header has 2 cells, and this row 3"),
        (b"a,b,c\r\n1,2,\"two\r\nlines\"\r\n\r\n1,oops,c\r\n", r#"row 4: column "b": "oops" is not a number"#),
        (b"a,b,c\n1,2,x\n1,2,\"open\n3,4,y\n", "row 3: a quote is never closed"),
        (b"id,a,b\n1,1,2\n2,3,4\nTotal,4,6\n", "row 4: it seems to hold the totals"),
        (b"a,b,c\n1,2,caf\xe9\n", "row 2: the text is not UTF-8"),
        (b"a,b,a\n1,2,3\n", r#"columns 1 and 3 could both be "a""#),
        (b"a,c\n1,2\n", r#"no column for the input "b", only "a", "c""#),
        (b"a,b\n1e39,2\n", "does not fit the input's type, f32"),
    ];
    for (table, cause) in tables {
        folder.score(table, "").fails(1, cause);
    }
    assert_eq!(folder.score("a;b\n1.234;2\n", "--decimal comma").succeeds().stdout, "y\n1232.0\n");
    let options = "--encoding windows-1252 --keep c";
    assert_eq!(folder.score(b"a,b,c\n1,2,caf\xe9\n", options).succeeds().stdout, "c,y\ncafé,-1.0\n");
    folder.write("in.xlsx", "PK");
    folder.run("predict model.onnx in.xlsx").fails(1, "tables in CSV, TSV, JSON Lines and Parquet");
}

#[test]
fn a_matrix_takes_the_named_columns_or_all_that_fit() {
    let folder = Folder::with_model(MATRIX);
    let y = |table: &str, options: &str| folder.score(table, options).succeeds().stdout;
    assert_eq!(y("x,z\n1,2\n", ""), "y\n21.0\n");
    assert_eq!(y("Report,\n,\n0,1\n1,2\n", ""), "y\n21.0\n");
    assert_eq!(y("p,id,q\n1,7,2\n", "--keep id"), "id,y\n7,21.0\n");
    assert_eq!(y("p,q\n1,2\n", "--keep p"), "p,y\n1,21.0\n");
    assert_eq!(y("p,id,q\n1,7,2\n", "--input X=q,p"), "y\n12.0\n");
    assert_eq!(y("X\n\"[1, 2]\"\n", ""), "y\n21.0\n");
    assert_eq!(y("1,2\n3,4\n", "--no-header"), "y\n21.0\n43.0\n");
    folder.score("1,2\n3,4\n", "").fails(1, "give --no-header");
    folder.score("p,id,q\n1,7,2\n", "").fails(1, "takes 2 values, and the table has 3 columns");
}

#[test]
fn later_files_and_standard_input_may_order_their_columns_otherwise() {
    let folder = Folder::with_model(MATRIX);
    folder.write("first.csv", "p,q\n1,2\n");
    folder.write("second.tsv", "q\tp\n3\t4\n");
    let mut command = Command::new(env!("CARGO_BIN_EXE_tensor"));
    command.args(["predict", "model.onnx", "first.csv", "-"]).current_dir(folder.path(""));
    let output = command.stdin(File::open(folder.path("second.tsv")).unwrap()).output().unwrap();
    assert_eq!(output.stdout, b"y\n21.0\n34.0\n");
    folder.write("third.csv", "p,r\n1,2\n");
    folder.run("predict model.onnx first.csv third.csv -o out.csv").fails(1, r#"third.csv: there is no column "q""#);
}

#[test]
fn integers_stay_exact_and_have_no_missing_value() {
    let folder = Folder::with_model("(int64[n] k, bool[n] t) => (j, u) { j = Identity (k)  u = Not (t) }");
    let results = folder.score("k,t\n9007199254740993,TRUE\n12.0,0\n", "").succeeds().stdout;
    assert_eq!(results, "j,u\n9007199254740993,false\n12,true\n");
    folder.score("k,t\n1.5,1\n", "").fails(1, r#"column "k": "1.5" does not fit the input's type, i64"#);
    folder.score("k,t\n,1\n", "").fails(1, r#"column "k": it is empty"#);
    folder.score("k,t\n1,2\n", "").fails(1, r#"column "t": "2" does not fit"#);
}

#[test]
fn a_category_is_read_in_the_models_spelling_and_an_unknown_one_is_named() {
    let folder = Folder::with_model(
        r#"(string[n] home_city) => (y) {
            y = ai.onnx.ml.LabelEncoder <keys_strings = ["Paris", "Zürich", " Bonn", "Bonn"], values_int64s = [1, 2, 3, 4]> (home_city)
        }"#,
    );
    let outcome = folder.score("Home city\nPARIS\nZu\u{308}rich\n Bonn\nBonn\nRome\n", "").succeeds();
    assert_eq!(outcome.stdout, "y\n1\n2\n3\n4\n-1\n");
    assert!(outcome.stderr.contains(r#""PARIS" is read as "Paris""#), "{}", outcome.stderr);
    assert!(outcome.stderr.contains(r#"does not know "Rome""#), "{}", outcome.stderr);
}

#[test]
fn the_user_chooses_what_a_bad_row_does_even_if_only_the_model_refuses_it() {
    let folder = Folder::with_model(
        "(int64[n] k) => (y) { table = Constant <value = float[2] {10, 20}> ()  y = Gather (table, k) }",
    );
    let table = "k\nx\n0\n5\n1\n";
    folder.write("out.csv", "earlier");
    folder.score("k\n0\n1\n5\n1\n", "-o out.csv --batch-size 1").fails(1, "in.csv, row 4: ");
    assert_eq!(folder.text("out.csv"), "earlier");

    let skipped = folder.score(table, "--on-error skip").succeeds();
    assert_eq!(skipped.stdout, "y\n10.0\n20.0\n");
    assert!(skipped.stderr.contains("row 2: ") && skipped.stderr.contains("row 4: "), "{}", skipped.stderr);
    let kept = folder.score(table, "--on-error keep --keep k --batch-size 1").succeeds().stdout;
    let lines = Vec::from_iter(kept.lines());
    assert_eq!(lines[..3], ["k,y,error", r#"x,,"column ""k"": ""x"" is not a number""#, "0,10.0,"]);
    assert!(lines[3].starts_with("5,,") && lines[3].len() > 10 && lines[4] == "1,20.0,", "{kept}");
    folder.score("k\nx\n5\n", "--on-error keep").fails(1, "none of the first 2 rows could be scored");
}

#[test]
fn rows_keep_their_order_over_threads_and_a_fixed_batch() {
    let folder = Folder::with_model("(int64[7] k) => (y) { y = Neg (k) }");
    let column =
        |name: &str, sign: i64| String::from(name) + &String::from_iter((1..=500).map(|k| format!("\n{}", sign * k)));
    assert_eq!(folder.score(column("k", 1), "--threads 4").succeeds().stdout.trim_end(), column("y", -1));
}

#[test]
fn lists_of_different_lengths_are_scored_apart() {
    let folder = Folder::with_model("(float[n, m] x) => (y) { y = Neg (x) }");
    let table = "{\"x\": [1, 2]}\n{\"x\": [3, 4, 5]}\n";
    folder.score(table, "-o out.jsonl").succeeds();
    assert_eq!(folder.text("out.jsonl"), "{\"y\":[-1.0,-2.0]}\n{\"y\":[-3.0,-4.0,-5.0]}\n");
    folder.score(table, "-o out.csv").fails(1, "2 values in one row and 3 in another");
}
