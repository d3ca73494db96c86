//! Folders of pictures. The tests of `tensor-prepare` have their geometry.

use tensor_core::{Tensor, io};

use crate::Folder;

/// The logits are the means of red, green and blue.
const COLOURS: &str = "(float[n, 3, 2, 2] x) => (logits) { logits = GlobalAveragePool (x) }";

fn with_pictures() -> Folder {
    let folder = Folder::with_model(COLOURS);
    for (name, pixel) in [("in/b/red.PNG", [255u8, 0, 0]), ("in/c.bmp", [0, 0, 255])] {
        folder.write(name, "");
        io::save_image(folder.path(name), &Tensor::from_slice(&pixel.repeat(12), &[3, 4, 3]).unwrap()).unwrap();
    }
    folder
}

#[test]
fn a_damaged_picture_is_named_and_the_others_are_scored() {
    let folder = with_pictures();
    for name in ["in/a.jpg", "in/.hidden.jpg", "in/notes.txt"] {
        folder.write(name, "not a picture");
    }
    folder.write("config.json", r#"{"id2label": {"2": "blue", "0": "red", "1": "green"}}"#);
    let outcome = folder.run("predict . in --top 1 --std 0.5").succeeds();
    assert!(outcome.stderr.contains("warning: in/a.jpg: "), "{}", outcome.stderr);
    let rows = Vec::from_iter(outcome.stdout.lines().map(|line| Vec::from_iter(line.split(','))));
    assert_eq!(rows[0], ["file", "label_1", "probability_1", "error"]);
    assert!(rows.len() == 4 && rows[1][..3] == ["in/a.jpg", "", ""] && !rows[1][3].is_empty());
    assert_eq!([&rows[2][..2], &rows[3][..2]], [["in/b/red.PNG", "red"], ["in/c.bmp", "blue"]]);
    let softmax = 2f32.exp() / (2f32.exp() + 2.0);
    assert!((rows[2][2].parse::<f32>().unwrap() - softmax).abs() < 1e-6);
    folder.run("predict . in --on-error stop").fails(1, "in/a.jpg: ");
}

#[test]
fn options_replace_what_the_folder_says() {
    let folder = with_pictures();
    folder.write("preprocessor_config.json", r#"{"size": 2, "image_mean": [0.5, 0.5, 0.5], "image_std": 0.25}"#);
    let results =
        |options: &str| folder.run(&format!("predict model.onnx in/c.bmp --on-error {options}")).succeeds().stdout;
    assert_eq!(results("stop"), "file,logits_0,logits_1,logits_2\nin/c.bmp,-2.0,-2.0,2.0\n");
    assert!(results("stop --mean 0 --bgr").ends_with(",4.0,0.0,0.0\n"));
    assert!(results("stop --ignore-config").ends_with(",0.0,0.0,1.0\n"));
    folder.write("labels.txt", "\u{feff}r\r\ng\r\nb\r\n");
    assert!(results("stop --top 9 --labels labels.txt").contains("label_3,probability_3\nin/c.bmp,b,"));
    folder.write("labels.txt", "r\ng\n");
    folder.run("predict . in --top 1 --labels labels.txt").fails(1, "2 labels for 3 scores");
}
