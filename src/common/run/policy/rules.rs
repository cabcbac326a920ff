//! The rules as data: the variables that a request may set, and the flags that are refused.
//!
//! In a variable's name, a final `*` stands for any ending.

/// What decides which code a program loads or runs. No option lifts these.
pub const NEVER_SET: &[&str] = &[
    "PATH",
    "HOME",
    "XDG_*",
    "SHELL",
    // Loaders.
    "LD_*",
    "GCONV_PATH",
    "GLIBC_TUNABLES",
    "LOCPATH",
    "NLSPATH",
    "MALLOC_TRACE",
    "OPENSSL_*",
    // Shells.
    "ENV",
    "BASH*",
    "SHELLOPTS",
    "IFS",
    "CDPATH",
    "PS4",
    "PROMPT_COMMAND",
    "ZDOTDIR",
    "FPATH",
    // Interpreters.
    "PYTHON*",
    "NODE_OPTIONS",
    "NODE_PATH",
    "NODE_REPL_*",
    "BUN_OPTIONS",
    "DENO_V8_FLAGS",
    "DENO_DIR",
    "PERL*",
    "RUBY*",
    "GEM_*",
    "BUNDLE_*",
    "LUA_*",
    "PHPRC",
    "PHP_INI_*",
    "TCL*",
    "AWK*",
    "R_PROFILE*",
    "R_ENVIRON*",
    "R_LIBS*",
    "JAVA_*",
    "_JAVA_*",
    "JDK_*",
    "CLASSPATH",
    "DOTNET_STARTUP_HOOKS",
];

/// What makes common tools run another program. Any command may start those tools in turn.
pub const SET_ONLY_IF_ALLOWED: &[&str] = &[
    "GIT_*",
    "RIPGREP_*",
    "WEIR_*",
    "PAGER",
    "MANPAGER",
    "EDITOR",
    "VISUAL",
    "BROWSER",
    "LESSOPEN",
    "LESSCLOSE",
    "SSH_ASKPASS*",
    "TAR_OPTIONS",
];

/// All that a guarded command accepts: locale, time zone and colour.
pub const HARMLESS: &[&str] = &[
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLORTERM",
    "TERM",
    "COLUMNS",
];

pub const GUARDED_PROGRAMS: &[&str] = &["git", "rg", "deno"];

/// How one tool, or some of its subcommands, reads flags, and which are refused.
pub struct Flags {
    pub program: &'static str,
    /// Empty for all.
    pub subcommands: &'static [&'static str],
    /// The spellings of each flag. One with `=` is refused only with a value that starts so.
    pub refused: &'static [&'static [&'static str]],
    /// Whether a long flag may be shortened.
    pub abbreviates: bool,
    /// Flags that take the next argument as their value, whatever it looks like.
    pub take_text: &'static [&'static str],
    /// The letters after which the rest of a group of short flags is a value.
    pub letters_with_value: &'static str,
    /// Which flags are certain to take no value.
    pub switches: Switches,
}

pub enum Switches {
    Only(&'static [&'static str]),
    AllBut(&'static [&'static str]),
}

const GIT: Flags = Flags {
    program: "git",
    subcommands: &[],
    refused: &[],
    abbreviates: true,
    take_text: &[],
    letters_with_value: "",
    switches: Switches::Only(&[]),
};

/// The first entry that fits a command applies.
pub const FLAGS: &[Flags] = &[
    Flags {
        program: "rg",
        subcommands: &[],
        refused: &[&["--pre"], &["--hostname-bin"], &["--search-zip", "-z"]],
        abbreviates: false,
        take_text: &["-e", "--regexp", "-g", "--glob", "--iglob", "-r", "--replace"],
        letters_with_value: "ABCEMTdefgjmrt",
        switches: Switches::AllBut(&[
            "--after-context",
            "--before-context",
            "--color",
            "--colors",
            "--context",
            "--context-separator",
            "--dfa-size-limit",
            "--encoding",
            "--engine",
            "--field-context-separator",
            "--field-match-separator",
            "--file",
            "--generate",
            "--glob",
            "--hyperlink-format",
            "--iglob",
            "--ignore-file",
            "--max-columns",
            "--max-count",
            "--max-depth",
            "--maxdepth",
            "--max-filesize",
            "--path-separator",
            "--pre",
            "--hostname-bin",
            "--pre-glob",
            "--regex-size-limit",
            "--regexp",
            "--replace",
            "--sort",
            "--sortr",
            "--threads",
            "--type",
            "--type-add",
            "--type-clear",
            "--type-not",
        ]),
    },
    Flags {
        program: "deno",
        subcommands: &[],
        refused: &[
            // These let the code under test run programs or write anywhere.
            &["--allow-all", "-A"],
            &["--allow-run"],
            &["--allow-ffi"],
            &["--allow-write", "-W"],
            &["--permission-set", "-P"],
            // These run something besides it.
            &["--allow-scripts"],
            &["--preload", "--import"],
            &["--require"],
            &["--changed"],
            &["--inspect"],
            &["--inspect-brk"],
            &["--inspect-wait"],
            &["--env-file", "--env"],
            // These write where they are told to.
            &["--v8-flags"],
            &["--junit-path"],
            &["--coverage="],
            &["--lock"],
            &["--vendor"],
            &["--node-modules-dir"],
        ],
        abbreviates: false,
        take_text: &[],
        letters_with_value: "cL",
        switches: Switches::Only(&[]),
    },
    Flags {
        subcommands: &["grep"],
        refused: &[&["--open-files-in-pager", "-O"], &["--textconv"], &["--help"]],
        take_text: &["-e"],
        letters_with_value: "ABCefm",
        switches: Switches::Only(&["--text"]),
        ..GIT
    },
    Flags {
        subcommands: &["cat-file"],
        refused: &[&["--textconv"], &["--filters"], &["--help"]],
        ..GIT
    },
    Flags {
        subcommands: &["clone", "init"],
        refused: &[&["--upload-pack", "-u"], &["--config", "-c"], &["--template"], &["--help"]],
        letters_with_value: "bjo",
        ..GIT
    },
    Flags {
        subcommands: &["fetch", "pull", "push", "ls-remote", "fetch-pack", "send-pack"],
        refused: &[&["--upload-pack"], &["--receive-pack"], &["--exec"], &["--help"]],
        ..GIT
    },
    Flags {
        subcommands: &["archive"],
        refused: &[&["--output", "-o"], &["--exec"], &["--help"]],
        letters_with_value: "o",
        ..GIT
    },
    Flags {
        subcommands: &["rebase"],
        refused: &[&["--exec", "-x"], &["--help"]],
        letters_with_value: "CSXrs",
        ..GIT
    },
    Flags {
        subcommands: &["difftool"],
        refused: &[&["--extcmd", "-x"], &["--output"], &["--help"]],
        letters_with_value: "t",
        ..GIT
    },
    // Any subcommand that walks history or compares files accepts these.
    Flags {
        refused: &[
            &["--output"],
            &["--ext-diff"],
            &["--textconv"],
            &["--submodule=diff"],
            &["--show-signature"],
            &["--help"],
        ],
        take_text: &["--grep", "--author", "--committer", "--message"],
        switches: Switches::Only(&[
            "--text",
            "--oneline",
            "--stat",
            "--patch",
            "--cached",
            "--name-only",
        ]),
        ..GIT
    },
];

/// All that may come before git's subcommand, where git is allowed whole. `-C` takes a folder.
pub const GIT_LEADING_FLAGS: &[&str] = &[
    "-C",
    "--no-pager",
    "-P",
    "--no-optional-locks",
    "--literal-pathspecs",
    "--version",
    "-v",
    "-h",
];
