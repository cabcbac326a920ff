//! Where weir keeps things when the config does not say.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::error::{Context, Error, Result};
use super::{files, text};

/// A variable's value as a path. An empty value counts as none.
pub fn from_env(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Not `env::home_dir`: its fallback goes through NSS, which can crash a static binary.
pub fn home() -> Result<PathBuf> {
    let missing = || {
        Error::runtime("HOME is not set to an absolute path").hint("set HOME to your home folder")
    };
    from_env("HOME").filter(|home| home.is_absolute()).ok_or_else(missing)
}

pub fn config_dir() -> Result<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}

pub fn data_dir() -> Result<PathBuf> {
    xdg("XDG_DATA_HOME", ".local/share")
}

/// The state directory that no config has a say in. Slots live under it.
pub fn default_state_dir() -> Result<PathBuf> {
    match from_env("WEIR_STATE_DIR") {
        Some(dir) => nameable(std::path::absolute(dir)?),
        None => xdg("XDG_STATE_HOME", ".local/state"),
    }
}

fn xdg(variable: &str, under_home: &str) -> Result<PathBuf> {
    let base = from_env(variable).filter(|base| base.is_absolute());
    nameable(base.map_or_else(|| home().map(|home| home.join(under_home)), Ok)?.join("weir"))
}

/// Records and jails' specs are JSON, which has no way to name other paths.
fn nameable(path: PathBuf) -> Result<PathBuf> {
    if path.to_str().is_some() {
        return Ok(path);
    }
    let error =
        Error::runtime(format!("weir's folder {} has a path that is not UTF-8", path.display()));
    Err(error.hint("choose others with XDG_CONFIG_HOME, XDG_DATA_HOME and XDG_STATE_HOME"))
}

/// `dir`, or where that is on a network file system, its private stand-in on this host's disk:
/// locks and FIFOs mean something on one host only.
pub fn host_local(dir: &Path) -> Result<PathBuf> {
    if !is_on_network(dir) {
        return Ok(dir.to_owned());
    }
    Ok(private_root(Path::new("/var/tmp"))?
        .join(text::digest([dir.as_os_str().as_encoded_bytes()])))
}

/// The user's own folder in a `parent` that everyone can write to.
pub fn private_root(parent: &Path) -> Result<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    let root = parent.join(format!("weir-{uid}"));
    files::private_dir(&root)?;
    let metadata = root.symlink_metadata().at(&root)?;
    if !metadata.is_dir() || metadata.uid() != uid || metadata.mode() & 0o077 != 0 {
        return Err(Error::runtime(format!("{} is not a private folder of yours", root.display()))
            .hint("have it removed"));
    }
    Ok(root)
}

pub fn is_on_network(path: &Path) -> bool {
    // From statfs(2) and the file systems' sources.
    const NFS: u32 = 0x6969;
    const CIFS: u32 = 0xff53_4d42;
    const SMB2: u32 = 0xfe53_4d42;
    const CEPH: u32 = 0x00c3_6400;
    const AFS: u32 = 0x5346_414f;
    const LUSTRE: u32 = 0x0bd0_0bd0;
    const GPFS: u32 = 0x4750_4653;
    const BEEGFS: u32 = 0x1983_0326;
    // sshfs, GlusterFS and the like.
    const FUSE: u32 = 0x6573_5546;
    let found = path.ancestors().find_map(|dir| rustix::fs::statfs(dir).ok());
    found.is_some_and(|found| {
        matches!(
            found.f_type as u32,
            NFS | CIFS | SMB2 | CEPH | AFS | LUSTRE | GPFS | BEEGFS | FUSE
        )
    })
}

/// An absolute path, or one that starts with `~`.
pub fn expand(path: &Path) -> Result<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Ok(home()?.join(rest).components().collect()),
        Err(_) if path.is_absolute() => Ok(path.to_owned()),
        Err(_) => {
            Err(Error::runtime(format!("`{}` must be absolute or start with ~/", path.display())))
        }
    }
}
