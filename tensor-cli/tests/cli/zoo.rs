//! `tensor hub`, with a model zoo that the test itself serves.

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::mock::Server;
use crate::{Folder, Outcome};

/// The SHA-256 of `abc`, from FIPS 180-2.
const DIGEST: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

struct Zoo {
    folder: Folder,
    manifest: String,
    server: Server,
}

impl Zoo {
    fn new() -> Self {
        let entry = |name: &str, opset: i64, path: &str| {
            let metadata = json!({"model_sha": DIGEST, "model_bytes": 3, "tags": [name.to_lowercase()]});
            json!({"model": name, "opset_version": opset, "model_path": path, "metadata": metadata})
        };
        let manifest = json!([
            entry("Net", 7, "missing"),
            entry("Net", 12, "vision/net.onnx"),
            entry("Altered", 12, "altered"),
            entry("Short", 12, "cut_short"),
            entry("Slow", 12, "stalled"),
        ]);
        let server = Server::of_files(vec![
            ("/zoo/manifest.json", format!("\u{feff}{manifest}").into()),
            ("/zoo/vision/net.onnx", "abc".into()),
            ("/zoo/altered", "abd".into()),
            ("/zoo/cut_short", "ab".into()),
            ("/zoo/stalled", "ab".into()),
        ]);
        Self { folder: Folder::new(), manifest: format!("{}/zoo/manifest.json", server.address), server }
    }

    fn variables(&self) -> [(&str, &str); 2] {
        [("ONNX_HOME", "cache"), ("ONNX_HUB_MANIFEST", &self.manifest)]
    }

    fn run(&self, arguments: &str) -> Outcome {
        self.folder.run_with(&format!("hub {arguments}"), &self.variables())
    }

    /// The number of files in the cache, of which the manifest is one.
    fn cached(&self) -> usize {
        self.folder.path("cache/tensor").read_dir().unwrap().count()
    }
}

#[test]
fn a_fetched_model_and_the_list_then_need_no_network() {
    let zoo = Zoo::new();
    zoo.run("list --offline").fails(1, "not cached");
    assert_eq!(zoo.run("list").succeeds().stdout.lines().count(), 5);
    zoo.run("fetch net -o net.onnx").succeeds();
    assert_eq!(fs::read(zoo.folder.path("net.onnx")).unwrap(), b"abc");

    let before = zoo.server.requests().len();
    let path = zoo.folder.path(zoo.run("fetch Net").succeeds().stdout.trim_end());
    assert_eq!(zoo.run("list --offline --tag net").succeeds().stdout.lines().count(), 2);
    assert_eq!(zoo.server.requests().len(), before);

    fs::write(&path, "damaged").unwrap();
    zoo.run("fetch Net --offline").fails(1, "no sound copy is cached");
    zoo.run("fetch Net").succeeds();
    assert_eq!(fs::read(path).unwrap(), b"abc");
}

#[test]
fn a_wrong_or_broken_download_names_its_cause_and_leaves_no_file() {
    let zoo = Zoo::new();
    zoo.run("fetch Altered").fails(1, &format!("but the manifest says {DIGEST}"));
    zoo.run("fetch Short").fails(1, r#"cannot fetch "cut_short""#);
    zoo.run("fetch Net --opset 7").fails(1, "404");
    zoo.run("fetch Net --opset 9").fails(1, "only at the opsets [7, 12]");
    zoo.run("fetch Nothing").fails(1, r#"no model named "Nothing""#);
    assert_eq!(zoo.cached(), 1);
}

#[test]
fn a_download_that_is_killed_leaves_no_file() {
    let zoo = Zoo::new();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tensor"));
    command.args(["hub", "fetch", "Slow"]).current_dir(&zoo.folder.0).env_clear().envs(zoo.variables());
    let mut child = command.spawn().unwrap();
    // The manifest comes first.
    while zoo.server.requests().len() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    std::thread::sleep(Duration::from_millis(100));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(zoo.cached(), 1);
}
