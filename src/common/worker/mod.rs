//! Workers.

/// The workers that need no config. The binary answers to `NAME-worker` for each.
pub const BUILT_IN: &[&str] = &["shell", "pi", "agy", "claude", "codex", "opencode", "gemini"];
