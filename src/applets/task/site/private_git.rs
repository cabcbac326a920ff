//! A throwaway git directory for one jail. The user's own is never mounted.

use std::fs;
use std::path::{Path, PathBuf};

use super::Site;
use crate::common::error::{Context, Result};
use crate::common::jail::{self, Mount};

pub const INSIDE: &str = "/run/weir/git";
const STORE_INSIDE: &str = "/run/weir/objects";

/// In a jail, files have other owners and inodes than the index says. Nothing here needs to last.
const CONFIG: &str = "[core]
filemode = true
attributesFile = /run/weir/git/attributes
checkStat = minimal
trustctime = false
safecrlf = false
fsync = none
looseCompression = 0
[gc]
auto = 0
[maintenance]
auto = false
[user]
name = weir
email = weir@localhost
";

/// HEAD at the base, and the user's rules for converting and ignoring files.
pub fn create(site: &Site) -> Result<(PathBuf, Vec<Mount>)> {
    let (repo, commit) = (&site.repo, &site.base.commit);
    let dir = site.new_scratch("git");
    let format = if commit.len() == 64 {
        "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
    } else {
        ""
    };
    let shallow = if site.settings.full_history {
        fs::read(repo.common_dir.join("shallow")).unwrap_or_default()
    } else {
        format!("{commit}\n").into()
    };
    let contents: [(&str, Vec<u8>); 8] = [
        ("HEAD", "ref: refs/heads/task\n".into()),
        ("refs/heads/task", format!("{commit}\n").into()),
        ("config", format!("{CONFIG}{format}{}", repo.settings.conversions()).into()),
        ("objects/info/alternates", format!("{STORE_INSIDE}\n").into()),
        ("shallow", shallow),
        ("info/attributes", repo.own_attributes()),
        ("attributes", repo.global_attributes()),
        ("info/exclude", repo.excludes()),
    ];
    for (name, content) in contents.into_iter().filter(|(_, content)| !content.is_empty()) {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&dir))
            .and_then(|()| fs::write(&path, content))
            .at(&path)?;
    }
    let store = Mount::ReadOnly { from: site.store()?.objects.clone(), to: STORE_INSIDE.into() };
    Ok((dir.clone(), vec![Mount::Writable { from: dir, to: INSIDE.into() }, store]))
}

/// With a copy of `index`, and a `.git` file that leads to it.
pub fn for_worktree(site: &Site, index: &Path) -> Result<Vec<Mount>> {
    let (dir, mut mounts) = create(site)?;
    // With its mtime, by which git knows which entries to distrust.
    jail::copy_tree(index, &dir.join("index"))?;
    let pointer = site.new_scratch("gitfile");
    fs::write(&pointer, format!("gitdir: {INSIDE}\n")).at(&pointer)?;
    mounts.push(Mount::ReadOnly { from: pointer, to: site.repo.root.join(".git") });
    Ok(mounts)
}
