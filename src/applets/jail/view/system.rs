//! The system's part of the view. `/etc` holds credentials too, so only what is listed gets in.

use std::env;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use super::{Entry, View};
use crate::common::config::jail::{Reach, address};
use crate::common::error::{Error, Result};
use crate::common::jail::{Spec, variable};
use crate::common::paths;

pub const HOSTNAME: &str = "weir";

/// The id that root gets inside, since some agents refuse to work as root.
const STAND_IN_ID: u32 = 1000;

/// What any program needs to start.
const BASE: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/gnu/store",
    "/etc/ld.so.cache",
];

/// What the system's compilers, interpreters and libraries read.
const SETTINGS: &[&str] = &[
    "/etc/alternatives",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/services",
    "/etc/protocols",
    "/etc/mime.types",
    "/etc/inputrc",
    "/etc/fonts",
    "/etc/maven/m2.conf",
    "/etc/maven/logging/simplelogger.properties",
    "/etc/dotnet",
    "/etc/mono",
    "/etc/php",
    "/etc/R",
    "/etc/texmf",
    "/var/lib/texmf",
    "/var/lib/gems",
    "/var/lib/ghc",
    "/sys/devices/system",
];

/// Each distribution's trusted certificates, without the private keys beside them.
const CERTIFICATES: &[&str] = &[
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates/extracted",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/openssl.cnf",
    "/etc/crypto-policies",
    "/var/lib/ca-certificates",
];

pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub(super) fn inside() -> Self {
        let ordinary = |id| if id == 0 { STAND_IN_ID } else { id };
        let is_fit =
            |name: &String| !name.is_empty() && name != "root" && !name.contains([':', '\n']);
        Self {
            name: env::var("USER").ok().filter(is_fit).unwrap_or_else(|| "user".into()),
            uid: ordinary(rustix::process::getuid().as_raw()),
            gid: ordinary(rustix::process::getgid().as_raw()),
        }
    }
}

impl View {
    /// First of all, since the spec's paths may lead through its links.
    pub(super) fn add_base(&mut self) {
        for path in BASE.iter().map(Path::new) {
            // Not `show`, which would leave out a /usr that holds HOME.
            if let Some(real) = self.follow(path) {
                self.offer(&real, if real.is_dir() { Entry::Shown } else { Entry::Copy });
            }
        }
        if let Ok(home) = paths::home() {
            self.follow(&home);
        }
    }

    pub(super) fn add_system(&mut self, spec: &Spec) -> Result<()> {
        self.entries.insert("/proc".into(), Entry::Processes);
        self.entries.entry("/tmp".into()).or_insert(Entry::Temporary);
        self.offer("/var/tmp", Entry::Link("/tmp".into()));
        self.add_accounts();
        if spec.toolchains {
            self.entries.insert("/dev".into(), Entry::Devices);
            self.entries.entry("/dev/shm".into()).or_insert(Entry::Temporary);
            self.add_settings();
            self.add_name_service(spec);
        } else {
            // All that git opens, for a fifth of the mounts.
            self.entries.extend(["/dev/null", "/dev/urandom"].map(|at| (at.into(), Entry::Device)));
        }
        self.add_gpus(spec)
    }

    fn add_accounts(&mut self) {
        let User { name, uid, gid } = &self.user;
        let passwd = format!(
            "root:x:0:0::/root:/bin/sh\n{name}:x:{uid}:{gid}::{}:/bin/sh\n\
             nobody:x:65534:65534::/:/bin/false\n",
            self.home.display()
        );
        let group = format!("root:x:0:\n{name}:x:{gid}:\nnogroup:x:65534:\n");
        self.offer("/etc/passwd", Entry::Text(passwd.into()));
        self.offer("/etc/group", Entry::Text(group.into()));
    }

    fn add_gpus(&mut self, spec: &Spec) -> Result<()> {
        for node in spec.gpus.iter().flat_map(|gpu| gpu.device_nodes()) {
            if !node.exists() {
                return Err(Error::runtime(format!("{} does not exist", node.display()))
                    .hint("a jail cannot load the driver: run `nvidia-modprobe -u -c 0` first"));
            }
            self.entries.insert(node, Entry::Device);
        }
        if !spec.gpus.is_empty() {
            // The driver's libraries look up the card's bus and the loaded modules there.
            self.show(Path::new("/sys"));
        }
        Ok(())
    }

    fn add_settings(&mut self) {
        for path in SETTINGS.iter().chain(CERTIFICATES) {
            self.show(Path::new(path));
        }
        // A packaged JDK keeps its settings under a name with its version.
        for entry in fs::read_dir("/etc").into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(b"java") {
                self.show(&entry.path());
            }
        }
    }

    fn add_name_service(&mut self, spec: &Spec) {
        self.offer("/etc/nsswitch.conf", Entry::Text(b"hosts: files dns\n".into()));
        let mut hosts = format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n");
        if spec.network.reach == Reach::Host {
            hosts += &fs::read_to_string("/etc/hosts").unwrap_or_default();
            // By content, since it is often a link into /run.
            let resolver = fs::read("/etc/resolv.conf").unwrap_or_default();
            self.offer("/etc/resolv.conf", Entry::Text(resolver));
        } else {
            let forwards = spec.network.forwards();
            for forward in forwards.iter().filter(|forward| address(&forward.host).is_none()) {
                let _ = writeln!(hosts, "{} {}", forward.inside.ip(), forward.host);
            }
        }
        self.offer("/etc/hosts", Entry::Text(hosts.into()));
        if !spec.network.is_closed() {
            for path in variable::CERTIFICATES.iter().filter_map(|name| paths::from_env(name)) {
                self.show(&path);
            }
        }
    }
}
