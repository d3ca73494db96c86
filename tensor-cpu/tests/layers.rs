//! The folders of the crate use one another in one direction.

use std::fs;
use std::path::Path;

/// The source of a module, with all its files.
fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

/// The first name of each path that starts with `crate::`, outside comments.
fn named_from_root(code: &str) -> Vec<&str> {
    let code = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    let names = paths.flat_map(|path| path.strip_prefix('{').map_or(vec![path], |list| list.split(", ").collect()));
    names.filter_map(|name| name.split(|letter| !is_in_name(letter)).next()).collect()
}

#[test]
fn each_module_uses_only_those_of_earlier_groups() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let listing = fs::read_to_string(root.join("lib.rs")).unwrap().replace('\r', "");
    let mut earlier = Vec::new();
    for group in listing.split("\n\n").filter(|group| !group.contains("cfg(test)")) {
        let modules: Vec<&str> =
            group.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
        for module in &modules {
            for used in named_from_root(&source(&root.join(module))) {
                assert!(used == *module || earlier.contains(&used), "{module} uses {used}");
            }
        }
        earlier.extend(modules);
    }
    assert!(earlier.contains(&"backend"));
}
