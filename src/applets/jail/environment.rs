//! The command's variables: a few harmless ones, and those that the spec asks for.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use super::relay::PROXY;
use super::view::View;
use crate::common::config::jail::{Reach, address};
use crate::common::error::Result;
use crate::common::jail::Spec;
use crate::common::jail::variable::{self, CERTIFICATES, HARMLESS, PROXIES, PROXY_EXCEPTIONS};

pub type Environment = BTreeMap<String, OsString>;

pub fn build(spec: &Spec, view: &View) -> Result<Environment> {
    let mut environment = inherited(spec);
    let mut set = |name: &str, value: OsString| environment.insert(name.to_owned(), value);
    set("HOME", view.home.clone().into());
    set("PWD", start_folder(spec, view)?.into());
    set("PATH", view.path.joined());
    set("USER", view.user.name.clone().into());
    set("LOGNAME", view.user.name.clone().into());
    if spec.toolchains {
        // mise keeps its list of trusted projects in a HOME that the jail does not have.
        set("MISE_TRUSTED_CONFIG_PATHS", "/".into());
    }
    if spec.toolchains && !spec.network.has_hosts() {
        set("CARGO_NET_OFFLINE", "true".into());
    }
    for (name, value) in &spec.env {
        set(name, value.into());
    }
    if spec.network.is_relayed() {
        let mut direct = vec!["localhost".to_owned(), "127.0.0.1".to_owned(), "::1".to_owned()];
        let forwards = spec.network.forwards().into_iter();
        direct.extend(forwards.map(|forward| forward.host).filter(|host| address(host).is_none()));
        for name in PROXIES {
            set(name, format!("http://{PROXY}").into());
        }
        for name in PROXY_EXCEPTIONS {
            set(name, direct.join(",").into());
        }
        set("NODE_USE_ENV_PROXY", "1".into());
    }
    if !spec.gpus.is_empty() {
        // CUDA numbers the cards that it can open from 0, whatever their index on the host.
        let indexes: Vec<_> = (0..spec.gpus.len()).map(|index| index.to_string()).collect();
        set("CUDA_VISIBLE_DEVICES", indexes.join(",").into());
    }
    Ok(environment)
}

pub fn start_folder(spec: &Spec, view: &View) -> Result<PathBuf> {
    view.inside(&view.top.join(spec.cwd.clone().unwrap_or_default()), spec)
}

fn inherited(spec: &Spec) -> Environment {
    let mut patterns = HARMLESS.to_vec();
    patterns.extend(spec.pass_env.iter().map(String::as_str));
    if spec.toolchains {
        patterns.extend(variable::of_toolchains());
    }
    if !spec.network.is_closed() {
        patterns.extend(CERTIFICATES);
    }
    if spec.network.reach == Reach::Host {
        patterns.extend(PROXIES.iter().chain(PROXY_EXCEPTIONS));
    }
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| patterns.iter().any(|pattern| matches(pattern, name)))
        .collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
