//! `hf:` models, from a hub that the test itself serves.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensor_core::Tensor;
use tensor_onnx::proto::{StringStringEntryProto, TensorProto};

use crate::{Folder, model};

/// Serves `files`: those under `/zoo` to anyone, and the rest to those with the token `sesame`. Gives the address, and a
/// count of the requests. A file named `cut_short` ends early, and one named `stalled` never ends.
pub fn serve(files: Vec<(&'static str, Vec<u8>)>) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, requests) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
    let counter = requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            counter.fetch_add(1, Ordering::Relaxed);
            let lines: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let is_known = lines.iter().any(|line| line.ends_with("Bearer sesame") || line.starts_with("GET /zoo"));
            let found = files.iter().position(|(path, _)| is_known && lines[0].split(' ').nth(1) == Some(path));
            let (status, body) = found.map_or(("404 Not Found", &[][..]), |index| ("200 OK", &files[index].1));
            let size = body.len() + usize::from(lines[0].contains("cut_short") || lines[0].contains("stalled"));
            let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {size}\r\n\r\n");
            // The client may hang up once it has the headers.
            let _ = stream.write_all(&[head.as_bytes(), body].concat());
            if lines[0].contains("stalled") {
                counter.fetch_add(1, Ordering::Relaxed);
                let _ = stream.read(&mut [0]);
            }
        }
    });
    (address, requests)
}

#[test]
fn a_model_comes_with_its_external_data_and_then_needs_no_network() {
    let weights = Tensor::vector([3f32, 4.0]);
    let location = StringStringEntryProto { key: Some("location".into()), value: Some("w.bin".into()) };
    let stored = TensorProto::from_tensor("w", &weights).unwrap();
    let stored = TensorProto { raw_data: None, data_location: Some(1), external_data: vec![location], ..stored };
    let (address, requests) = serve(vec![
        ("/me/net/resolve/v2/onnx/model.onnx", model("Neg", &[], vec![stored])),
        ("/me/net/resolve/v2/onnx/w.bin", weights.to_bytes().unwrap()),
    ]);
    let folder = Folder::new();
    let home = folder.path("cache");
    let run = |flags: &str| {
        let variables = [("HF_ENDPOINT", address.as_str()), ("HF_HOME", home.to_str().unwrap())];
        folder.run_with(&format!("run hf:me/net/onnx/model.onnx --outputs out {flags}"), &variables)
    };
    run("--token sesame").fails(1, "cannot fetch onnx/model.onnx of me/net at main");
    run("--revision v2").fails(1, "404");
    run("--revision v2 --token sesame").succeeds();
    assert_eq!(folder.read_tensor("out/output_0.pb").to_vec::<f32>().unwrap(), [-3.0, -4.0]);

    let before = requests.load(Ordering::Relaxed);
    run("--revision v2").succeeds();
    assert_eq!(requests.load(Ordering::Relaxed), before);
}

#[test]
fn a_download_that_breaks_off_leaves_no_file() {
    let (address, _) = serve(vec![("/me/net/resolve/main/cut_short", model("Neg", &[("x", "1")], Vec::new()))]);
    let folder = Folder::new();
    let variables = [("HF_ENDPOINT", address.as_str()), ("HF_HOME", "cache"), ("HF_TOKEN", "sesame")];
    folder.run_with("info hf:me/net/cut_short", &variables).fails(1, "cannot fetch cut_short");
    assert_eq!(folder.path("cache/tensor/me/net/main").read_dir().unwrap().count(), 0);
}
