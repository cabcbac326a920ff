//! Toolchain managers and package caches, without the credentials that they keep beside them.

use std::env;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use toml::{Table, Value};

use super::{Entry, View};
use crate::common::jail::toolchain::{CARGO, TOOLCHAINS, Toolchain};
use crate::common::{paths, text};

/// Cargo unpacks into these, and can do so from their essentials alone.
const CARGO_CACHES: [(&str, &[&str]); 2] = [("registry", &["index", "cache"]), ("git", &["db"])];

impl View {
    pub(super) fn add_toolchains(&mut self) {
        for toolchain in TOOLCHAINS {
            let Some(root) = self.root_of(toolchain).filter(|root| root.exists()) else { continue };
            for part in toolchain.parts {
                self.show(root.join(part).components().as_path());
            }
        }
        if let Some(root) = self.root_of(&CARGO).and_then(|root| self.follow(&root)) {
            self.add_cargo_downloads(&root);
        }
        self.add_mise_versions();
        for folder in env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()) {
            if folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"lib")) {
                self.show(&folder);
            }
        }
    }

    fn root_of(&self, toolchain: &Toolchain) -> Option<PathBuf> {
        let usual = || Some(self.host_home.as_ref()?.join(toolchain.usual?));
        toolchain.variable.and_then(paths::from_env).or_else(usual)
    }

    fn add_cargo_downloads(&mut self, root: &Path) {
        // Cargo wants to lock files there, also where it lies outside HOME.
        if !root.starts_with(&self.home) && !self.holds_home(root) {
            self.entries.entry(root.to_owned()).or_insert(Entry::Temporary);
            self.show(&root.join("bin"));
        }
        for (name, essentials) in CARGO_CACHES {
            if let Some(cache) = self.follow(&root.join(name)) {
                self.offer(cache, Entry::Cache { essentials });
            }
        }
        // The cache is filed under its mirror's address, so cargo has to know of the mirror.
        let config = ["config.toml", "config"].iter().find_map(|name| read_toml(&root.join(name)));
        if let Some(config) = config {
            let text = cargo_sources(&config).to_string();
            self.offer(root.join("config.toml"), Entry::Text(text.into()));
        }
    }

    /// Its `[tools]` pick the versions. Its `[env]` is a usual place for secrets.
    fn add_mise_versions(&mut self) {
        const CONFIG: &str = ".config/mise/config.toml";
        let config = self.host_home.as_ref().and_then(|home| read_toml(&home.join(CONFIG)));
        if let Some(mut config) = config {
            config.retain(|key, _| key == "tools");
            self.offer(self.home.join(CONFIG), Entry::Text(config.to_string().into()));
        }
    }
}

fn read_toml(path: &Path) -> Option<Table> {
    text::read_file(path, ByteSize::mib(1)).ok()?.parse().ok()
}

/// The part of a cargo config that says where crates come from, with no token or password.
fn cargo_sources(config: &Table) -> Table {
    const KEYS: [&str; 4] = ["replace-with", "registry", "index", "local-registry"];
    let is_public = |value: &Value| value.as_str().is_some_and(|text| !text.contains('@'));
    let mut kept = config.clone();
    kept.retain(|section, _| matches!(section, "source" | "registries"));
    let sections = kept.iter_mut().filter_map(|(_, section)| section.as_table_mut());
    for source in sections.flat_map(|section| section.iter_mut()) {
        if let (_, Value::Table(settings)) = source {
            settings.retain(|key, value| KEYS.contains(&key) && is_public(value));
        }
    }
    kept
}
