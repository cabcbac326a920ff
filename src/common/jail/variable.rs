//! The caller's variables that a jail reads or passes on. A trailing `*` matches the rest of a name.

use super::toolchain::TOOLCHAINS;
use crate::common::config::Config;

pub const HARMLESS: &[&str] = &["LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "COLORTERM", "NO_COLOR"];

/// They pick one of the toolchains' versions.
const SELECTORS: &[&str] = &[
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NODENV_VERSION",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "GEM_PATH",
    "LD_LIBRARY_PATH",
    "LOCALE_ARCHIVE",
];

pub const PROXIES: &[&str] = &["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
pub const PROXY_EXCEPTIONS: &[&str] = &["NO_PROXY", "no_proxy"];

/// They name the certificates that a company's proxy calls for.
pub const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
];

pub fn of_toolchains() -> Vec<&'static str> {
    let places = TOOLCHAINS.iter().filter_map(|toolchain| toolchain.variable);
    places.chain(SELECTORS.iter().copied()).collect()
}

/// All of them, for a task that runs apart from its caller.
pub fn variables(config: &Config) -> Vec<String> {
    let read = ["HOME", "PATH", "USER", "ALL_PROXY", "all_proxy"];
    let names =
        [&read, HARMLESS, PROXIES, PROXY_EXCEPTIONS, CERTIFICATES, &of_toolchains()].concat();
    names.into_iter().map(str::to_owned).chain(config.jail.access().pass_env).collect()
}
