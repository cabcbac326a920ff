//! Where toolchain managers keep their files.

/// A folder that a tool keeps, and the parts of it that hold nothing secret.
pub struct Toolchain {
    /// The variable that moves it.
    pub variable: Option<&'static str>,
    /// Its usual place: absolute, or under HOME.
    pub usual: Option<&'static str>,
    pub parts: &'static [&'static str],
}

const WHOLE: &[&str] = &[""];

const fn kept(
    variable: &'static str,
    usual: &'static str,
    parts: &'static [&'static str],
) -> Toolchain {
    Toolchain { variable: Some(variable), usual: Some(usual), parts }
}

const fn fixed(usual: &'static str) -> Toolchain {
    Toolchain { variable: None, usual: Some(usual), parts: WHOLE }
}

const fn named(variable: &'static str) -> Toolchain {
    Toolchain { variable: Some(variable), usual: None, parts: WHOLE }
}

pub const CARGO: Toolchain = kept("CARGO_HOME", ".cargo", &["bin"]);

pub const TOOLCHAINS: &[Toolchain] = &[
    CARGO,
    kept("RUSTUP_HOME", ".rustup", WHOLE),
    kept("PYENV_ROOT", ".pyenv", WHOLE),
    kept("RBENV_ROOT", ".rbenv", WHOLE),
    kept("NODENV_ROOT", ".nodenv", WHOLE),
    kept("ASDF_DATA_DIR", ".asdf", WHOLE),
    kept("MISE_DATA_DIR", ".local/share/mise", &["installs", "shims", "plugins"]),
    kept("VOLTA_HOME", ".volta", &["bin", "tools"]),
    kept("SDKMAN_DIR", ".sdkman", &["candidates"]),
    kept("PNPM_HOME", ".local/share/pnpm", WHOLE),
    kept("ELAN_HOME", ".elan", WHOLE),
    kept("GOPATH", "go", &["pkg/mod"]),
    kept("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", WHOLE),
    kept("UV_TOOL_DIR", ".local/share/uv/tools", WHOLE),
    kept("PIPX_HOME", ".local/share/pipx", &["venvs", "shared"]),
    kept("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", WHOLE),
    fixed(".local/pipx/venvs"),
    fixed(".local/pipx/shared"),
    fixed(".ghcup"),
    fixed(".tool-versions"),
    fixed(".m2/repository"),
    fixed("/home/linuxbrew/.linuxbrew"),
    named("JAVA_HOME"),
    named("GOROOT"),
    named("GOMODCACHE"),
    named("GEM_HOME"),
    named("CUDA_HOME"),
    named("DOTNET_ROOT"),
];
