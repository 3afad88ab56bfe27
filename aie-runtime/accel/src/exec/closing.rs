//! The system calls that close descriptors, which an old driver notices.

use std::fs;

use libc::c_long;

use super::seccomp::Request;

/// A process that a signal ends closes its descriptors too, unseen.
pub(super) const CALLS: [c_long; 7] = [
    libc::SYS_close,
    libc::SYS_close_range,
    libc::SYS_dup2,
    libc::SYS_dup3,
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_exit_group,
];

/// The descriptors that `request` closes if it succeeds.
pub(super) fn descriptors(request: &Request) -> Vec<i32> {
    let ([first, second, third, ..], thread) =
        (request.arguments.map(|it| it as u32), request.thread);
    let open = || {
        let entries = fs::read_dir(format!("/proc/{thread}/fd")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok())
    };
    let closes_on_exec = |descriptor: &i32| {
        let text = fs::read_to_string(format!("/proc/{thread}/fdinfo/{descriptor}"));
        let text = text.unwrap_or_default();
        let flags = text.lines().find_map(|line| line.strip_prefix("flags:"));
        flags
            .and_then(|it| i32::from_str_radix(it.trim(), 8).ok())
            .is_some_and(|it| it & libc::O_CLOEXEC != 0)
    };
    match request.number {
        libc::SYS_close => vec![first as i32],
        libc::SYS_dup2 | libc::SYS_dup3 if first != second => vec![second as i32],
        libc::SYS_close_range if third & libc::CLOSE_RANGE_CLOEXEC == 0 => {
            open().filter(|&it| (first..=second).contains(&(it as u32))).collect()
        }
        libc::SYS_execve | libc::SYS_execveat => open().filter(closes_on_exec).collect(),
        libc::SYS_exit_group => open().collect(),
        _ => Vec::new(),
    }
}
