//! `hf:` models, from a hub that the test itself serves.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ring::digest::{SHA256, digest};
use tensor_core::Tensor;
use tensor_onnx::proto::{StringStringEntryProto, TensorProto};

use crate::mock::{Answer, Request, Server};
use crate::{Folder, Outcome, model};

const RUN: &str = "run hf:me/net/onnx/model.onnx";
const REPOSITORY: &str = "home/hub/models--me--net";

fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn commit(version: u8) -> String {
    version.to_string().repeat(40)
}

/// The files of a model that gives -3 in version 1 and 5 in version 2. A graph with the other's weights gives neither.
fn file(version: u8, path: &str) -> Vec<u8> {
    let weights = Tensor::vector([if version == 1 { 3f32 } else { 5.0 }]);
    let location = StringStringEntryProto { key: Some("location".into()), value: Some("w.bin".into()) };
    let stored = TensorProto::from_tensor("w", &weights).unwrap();
    let stored = TensorProto { raw_data: None, data_location: Some(1), external_data: vec![location], ..stored };
    match path.rsplit('.').next() {
        Some("onnx") => model(if version == 1 { "Neg" } else { "Abs" }, &[], vec![stored]),
        Some("bin") => weights.to_bytes().unwrap(),
        _ => b"{}".into(),
    }
}

/// Answers as the Hub does, whose branch `main` is at this version.
fn as_hub(request: &Request, main: u8) -> Answer {
    let version = [1, 2].into_iter().find(|&version| request.path.contains(&commit(version))).unwrap_or(main);
    let body = file(version, &request.path);
    let from = request.header("Range").map(|range| range.trim_matches(|c: char| !c.is_numeric()).parse().unwrap());
    let answer = Answer::new(if from.is_some() { 206 } else { 200 }, &body[from.unwrap_or(0)..]);
    answer.with("X-Repo-Commit", commit(version)).with("ETag", format!("\"{}\"", sha256(&body)))
}

fn run(folder: &Folder, server: &Server, arguments: &str, more: &[(&str, &str)]) -> Outcome {
    folder.run_with(arguments, &[&[("HF_ENDPOINT", server.address.as_str()), ("HF_HOME", "home")], more].concat())
}

#[track_caller]
fn assert_gives(outcome: Outcome, number: &str) {
    let printed = outcome.succeeds().stdout;
    assert!(printed.contains(&format!("[{number}")), "{printed}");
}

#[test]
fn a_model_is_kept_as_huggingface_hub_keeps_it_and_then_needs_no_network() {
    let (folder, server) = (Folder::new(), Server::new(|request| as_hub(request, 1)));
    run(&folder, &server, &format!("{RUN} --offline"), &[]).fails(1, "not cached");
    run(&folder, &server, RUN, &[("HF_HUB_OFFLINE", "True")]).fails(1, "not cached");
    assert!(server.requests().is_empty());
    assert_gives(run(&folder, &server, RUN, &[]), "-3");
    let (read, weights) =
        (|path: String| fs::read(folder.path(&format!("{REPOSITORY}/{path}"))).unwrap(), file(1, "bin"));
    assert_eq!(read("refs/main".into()), commit(1).as_bytes());
    assert_eq!(read(format!("snapshots/{}/onnx/w.bin", commit(1))), weights);
    assert_eq!(read(format!("blobs/{}", sha256(&weights))), weights);

    let before = server.requests().len();
    assert_gives(run(&folder, &server, RUN, &[]), "-3");
    assert_gives(run(&folder, &server, &format!("{RUN} --revision {}", commit(1)), &[]), "-3");
    for place in [("HF_HUB_CACHE", "home/hub"), ("XDG_CACHE_HOME", "caches")] {
        assert_gives(folder.run_with(RUN, &[place, ("HF_ENDPOINT", &server.address)]), "-3");
        fs::create_dir_all(folder.path("caches")).unwrap();
        let _ = fs::rename(folder.path("home"), folder.path("caches/huggingface"));
    }
    assert_eq!(server.requests().len(), before);
}

#[test]
fn a_graph_keeps_its_own_weights_when_the_branch_moves() {
    let has_moved = Arc::new(AtomicBool::new(false));
    let (folder, moved) = (Folder::new(), has_moved.clone());
    let server = Server::new(move |request| match moved.load(Ordering::Relaxed) {
        false if request.path.ends_with(".bin") => Answer::new(404, ""),
        moved => as_hub(request, 1 + u8::from(moved)),
    });
    run(&folder, &server, RUN, &[]).fails(1, "cannot fetch onnx/w.bin of me/net at main");
    has_moved.store(true, Ordering::Relaxed);
    assert_gives(run(&folder, &server, RUN, &[]), "-3");
    run(&folder, &server, "hub fetch hf:me/net/onnx/model.onnx --update", &[]).succeeds();
    assert_gives(run(&folder, &server, RUN, &[]), "5");
}

#[test]
fn a_plain_web_server_serves_as_a_mirror() {
    let (graph, weights) = ("/me/net/resolve/main/onnx/model.onnx", "/me/net/resolve/main/onnx/w.bin");
    let (folder, incomplete) = (Folder::new(), Server::of_files(vec![(graph, file(1, graph))]));
    run(&folder, &incomplete, RUN, &[]).fails(1, "404");
    let server = Server::of_files(vec![(graph, file(2, graph)), (weights, file(2, weights))]);
    assert_gives(run(&folder, &server, RUN, &[]), "5");
    assert_gives(run(&folder, &incomplete, RUN, &[]), "5");
}

#[test]
fn a_wrong_download_is_not_kept() {
    let folder = Folder::new();
    let page = Server::new(|_| Answer::new(200, "\n<!DOCTYPE html><p>Please sign in"));
    run(&folder, &page, RUN, &[]).fails(1, "an HTML page");
    let altered = Server::new(|request| {
        let mut answer = as_hub(request, 1);
        answer.body[0] ^= 1;
        answer
    });
    run(&folder, &altered, RUN, &[]).fails(1, "does not have the hash");
    let short = Server::of_files(vec![("/me/net/resolve/main/cut_short", file(1, "onnx"))]);
    run(&folder, &short, "info hf:me/net/cut_short", &[]).fails(1, "cannot fetch cut_short");
    assert_eq!(folder.path(&format!("{REPOSITORY}/blobs")).read_dir().unwrap().count(), 0);
    assert_gives(run(&folder, &Server::new(|request| as_hub(request, 1)), RUN, &[]), "-3");
}

#[test]
fn a_busy_server_is_asked_again_and_a_broken_download_goes_on() {
    let mut count = 0;
    let server = Server::new(move |request| {
        count += 1;
        let mut answer = as_hub(request, 1);
        match count {
            1 => answer = Answer::new(429, "").with("Retry-After", 0),
            // The second request learns of the file, and the fourth gets its first ten bytes.
            3 | 5 => answer = Answer::new(503, ""),
            4 => answer.missing = answer.body.split_off(10).len(),
            _ => {}
        }
        answer
    });
    assert_gives(run(&Folder::new(), &server, RUN, &[]), "-3");
    assert_eq!(server.requests()[5].header("Range"), Some("bytes=10-"));
}

#[test]
fn a_later_run_goes_on_from_the_part_that_an_earlier_one_left() {
    let (graph, server) = (file(1, "onnx"), Server::new(|request| as_hub(request, 1)));
    for part in [&graph[..10], b"damaged..."] {
        let (folder, before) = (Folder::new(), server.requests().len());
        folder.write(&format!("{REPOSITORY}/blobs/{}.incomplete", sha256(&graph)), part);
        assert_gives(run(&folder, &server, RUN, &[]), "-3");
        assert_eq!(server.requests()[before + 1].header("Range"), Some("bytes=10-"));
    }
}

#[test]
fn a_gated_model_says_so_and_its_token_goes_to_the_hub_alone() {
    let (storage, proxy) = (Server::new(|request| as_hub(request, 1)), Server::of_files(Vec::new()));
    let elsewhere = storage.address.clone();
    let hub = Server::new(move |request| match request.header("Authorization") {
        Some("Bearer sesame") => Answer::new(302, "")
            .with("Location", format!("{elsewhere}{}", request.path))
            .with("X-Repo-Commit", commit(1))
            .with("X-Linked-Etag", sha256(&file(1, &request.path))),
        _ => Answer::new(401, "").with("X-Error-Code", "GatedRepo"),
    });
    let folder = Folder::new();
    run(&folder, &hub, RUN, &[]).fails(1, "the model is gated. Accept its terms");
    folder.write("secret", "sesame\n");
    let variables = [("HF_TOKEN_PATH", "secret"), ("HTTP_PROXY", &proxy.address), ("NO_PROXY", "a.test, 127.0.0.1")];
    assert_gives(run(&folder, &hub, RUN, &variables), "-3");
    assert!(proxy.requests().is_empty() && !storage.requests().is_empty());
    assert!(storage.requests().iter().all(|request| request.header("Authorization").is_none()));
}

#[test]
fn any_file_can_be_fetched_and_the_zoo_is_on_the_hub() {
    let (folder, server) = (Folder::new(), Server::new(|request| as_hub(request, 1)));
    let path = run(&folder, &server, "hub fetch hf:me/net/tokenizer.json", &[]).succeeds().stdout;
    assert_eq!(fs::read(folder.path(path.trim_end())).unwrap(), b"{}");
    assert_gives(run(&folder, &server, "run zoo:mnist-12", &[("ONNX_HOME", "zoo")]), "-3");
    assert_eq!(server.requests()[2].path, "/onnxmodelzoo/mnist-12/resolve/main/mnist-12.onnx");
}

#[test]
#[cfg(unix)]
fn weights_in_the_shared_blobs_are_read_and_other_files_are_not() {
    let folder = Folder::new();
    let link = |from: &str, to: &str| {
        let path = folder.path(&format!("{REPOSITORY}/{from}"));
        let _ = fs::remove_file(&path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::os::unix::fs::symlink(to, &path)).unwrap();
    };
    folder.write(&format!("{REPOSITORY}/refs/main"), commit(1));
    for name in ["model.onnx", "w.bin"] {
        let hash = sha256(&file(1, name));
        folder.write(&format!("home/hub/blobs/{}/{hash}", &hash[..2]), file(1, name));
        link(&format!("blobs/{name}"), &format!("../../blobs/{}/{hash}", &hash[..2]));
        link(&format!("snapshots/{}/onnx/{name}", commit(1)), &format!("../../../blobs/{name}"));
    }
    let variables = [("HF_HOME", "home"), ("HF_HUB_OFFLINE", "1")];
    assert_gives(folder.run_with(RUN, &variables), "-3");
    for private in ["private".into(), format!("other/blobs/ab/{}", "ab".repeat(32))] {
        folder.write(&private, file(1, "w.bin"));
        link("blobs/w.bin", &format!("../../../../{private}"));
        folder.run_with(RUN, &variables).fails(1, "outside the model's folder");
    }
}

#[test]
fn of_a_folder_only_the_chosen_precision_is_fetched_and_what_it_lacks_is_remembered() {
    let tokenizer = r#"{"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}}"#;
    let server = Server::new(move |request| match request.path.split_once("/small/").map(|(_, name)| name) {
        Some("tokenizer.json") => Answer::new(200, tokenizer.as_bytes()).with("X-Repo-Commit", commit(1)),
        Some("config.json" | "onnx/model_q4.onnx" | "onnx/w.bin" | "onnx/model.onnx") => as_hub(request, 1),
        _ => Answer::new(404, b""),
    });
    let (folder, generate) = (Folder::new(), "generate hf:me/net/small --dtype q4 --prompt a");
    run(&folder, &server, generate, &[]).fails(1, "no output named logits");
    let within =
        |kind: &str, name: &str| folder.path(&format!("{REPOSITORY}/{kind}/{}/small/{name}", commit(1))).exists();
    assert!(within("snapshots", "onnx/model_q4.onnx") && within("snapshots", "onnx/w.bin"));
    assert!(!within("snapshots", "onnx/model.onnx") && within(".no_exist", "generation_config.json"));
    let refusing = Server::new(|_| Answer::new(401, b""));
    run(&folder, &refusing, generate, &[]).fails(1, "no output named logits");
}
