//! `listing PACKAGE FOLDER` prints a package's features and then its public items, a line for each. `FOLDER` holds
//! rustdoc's JSON.

use std::collections::HashSet;
use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::Value;

fn print_features(package: &str) -> Result<()> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let printed = cargo.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::inherit()).output()?;
    let metadata: Value = serde_json::from_slice(&printed.stdout)?;
    let found = metadata["packages"].as_array().into_iter().flatten().find(|found| found["name"] == package);
    let features = &found.with_context(|| format!("the workspace has no package {package}"))?["features"];
    for (name, _) in features.as_object().into_iter().flatten().filter(|(name, _)| *name != "default") {
        let is_default = features["default"].as_array().into_iter().flatten().any(|default| default == name);
        println!("feature {name}{}", if is_default { " (default)" } else { "" });
    }
    Ok(())
}

fn main() -> Result<()> {
    let [_, package, folder] = &Vec::from_iter(env::args())[..] else { bail!("usage: listing PACKAGE FOLDER") };
    print_features(package)?;
    let json = Path::new(folder).join(package.replace('-', "_")).with_extension("json");
    let items = public_api::Builder::from_rustdoc_json(&json)
        .omit_blanket_impls(true)
        .omit_auto_trait_impls(true)
        .omit_auto_derived_impls(true)
        .build()
        .with_context(|| format!("cannot read {}: does public-api suit this version of Rust?", json.display()))?;
    // A type's members come once more for each path that exports it, such as a prelude.
    let mut seen = HashSet::new();
    for line in items.items().map(ToString::to_string).filter(|line| seen.insert(line.clone())) {
        println!("{line}");
    }
    Ok(())
}
