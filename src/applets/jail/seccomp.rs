//! A filter that shuts off the kernel's keyrings. No namespace hides them, and they hold
//! Kerberos tickets and some CLIs' logins.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W,
    ENOSYS, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO,
};

/// Each `AUDIT_ARCH` with its number for `add_key`. `request_key` and `keyctl` follow it.
const ADD_KEY: [(u32, u32); 5] = [
    (0xc000_003e, 248), // x86-64
    (0x4000_0003, 286), // i386
    (0xc000_00b7, 217), // AArch64
    (0x4000_0028, 309), // Arm
    (0xc000_00f3, 217), // RISC-V
];

/// x32 programs make x86-64's calls with this bit set.
const X32: u32 = 0x4000_0000;

/// Offsets into `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;

/// A classic BPF program, as bubblewrap's `--seccomp` reads it.
pub fn program() -> Vec<u8> {
    let mut program = vec![];
    for (architecture, add_key) in ADD_KEY {
        // Each jump's other branch leads to the next architecture.
        program.extend([
            instruction(BPF_LD | BPF_W | BPF_ABS, ARCHITECTURE, 0, 0),
            instruction(BPF_JMP | BPF_JEQ | BPF_K, architecture, 0, 5),
            instruction(BPF_LD | BPF_W | BPF_ABS, NUMBER, 0, 0),
            instruction(BPF_ALU | BPF_AND | BPF_K, !X32, 0, 0),
            instruction(BPF_JMP | BPF_JGE | BPF_K, add_key, 0, 2),
            instruction(BPF_JMP | BPF_JGT | BPF_K, add_key + 2, 1, 0),
            instruction(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS as u32, 0, 0),
        ]);
    }
    program.push(instruction(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0));
    program.concat()
}

/// A `struct sock_filter`.
fn instruction(code: u32, operand: u32, skip_if_true: u8, skip_if_false: u8) -> Vec<u8> {
    [&(code as u16).to_ne_bytes()[..], &[skip_if_true, skip_if_false], &operand.to_ne_bytes()]
        .concat()
}
