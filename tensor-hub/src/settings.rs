//! What the environment says, under huggingface_hub's names and with its defaults.

use std::path::PathBuf;
use std::{env, fs};

use url::Url;

use crate::{Error, Result};

/// The first of these variables that is set and not empty.
pub(crate) fn variable<const N: usize>(names: [&str; N]) -> Option<String> {
    names.into_iter().find_map(|name| env::var(name).ok().filter(|value| !value.trim().is_empty()))
}

/// As [`variable`], for a path that may start with `~/`.
fn path<const N: usize>(names: [&str; N]) -> Option<PathBuf> {
    let text = variable(names)?;
    text.strip_prefix("~/").map_or_else(|| Some(text.clone().into()), |rest| Some(env::home_dir()?.join(rest)))
}

/// The folder that `variable` names, or else `name` among the user's caches.
pub(crate) fn home(variable: &str, name: &str) -> Result<PathBuf> {
    let caches = || path(["XDG_CACHE_HOME"]).or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = path([variable]).or_else(|| Some(caches()?.join(name)));
    home.ok_or_else(|| Error::Argument(format!("there is no home folder to keep downloads in: set {variable}")))
}

pub(crate) fn cache() -> Result<PathBuf> {
    path(["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).map_or_else(|| Ok(home("HF_HOME", "huggingface")?.join("hub")), Ok)
}

pub(crate) fn token() -> Option<String> {
    let file = || path(["HF_TOKEN_PATH"]).or_else(|| Some(home("HF_HOME", "huggingface").ok()?.join("token")));
    variable(["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(|| fs::read_to_string(file()?).ok())
}

pub(crate) fn is_offline() -> bool {
    variable(["HF_HUB_OFFLINE"]).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

pub(crate) fn endpoint() -> Result<Url> {
    let text = variable(["HF_ENDPOINT"]).unwrap_or_else(|| "https://huggingface.co".into());
    Url::parse(&text).map_err(|cause| Error::Argument(format!("HF_ENDPOINT, {text:?}, is not a web address: {cause}")))
}

/// Whether an address is on this machine, or within a host of `list`, which is in the format of `NO_PROXY`.
fn is_exempt(url: &Url, list: &str) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or(0));
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
    let covers = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']).to_lowercase();
        let is_within = |name: &str| name == domain || name.ends_with(&format!(".{domain}"));
        entry.trim() == "*" || is_within(host) || is_within(&with_port)
    };
    is_local || list.split(',').any(covers)
}

pub(crate) fn proxy(url: &Url) -> Option<String> {
    let (own, exempt) = (format!("{}_proxy", url.scheme()), variable(["no_proxy", "NO_PROXY"]).unwrap_or_default());
    variable([&own, &own.to_uppercase(), "all_proxy", "ALL_PROXY"]).filter(|_| !is_exempt(url, &exempt))
}

#[test]
fn hosts_are_exempt_from_a_proxy_by_domain_or_with_their_port() {
    let is_exempt = |address: &str, list: &str| is_exempt(&Url::parse(address).unwrap(), list);
    for list in ["corp.test", "a.test, .CORP.test", "*.corp.test", "hub.corp.test:8080", "*"] {
        assert!(is_exempt("http://hub.corp.test:8080/x", list), "{list}");
    }
    for list in ["", "orp.test", "hub.corp.test:80", "a.test,"] {
        assert!(!is_exempt("http://hub.corp.test:8080/x", list), "{list}");
    }
    assert!(is_exempt("http://[::1]:1/x", "") && is_exempt("http://localhost/x", ""));
}
