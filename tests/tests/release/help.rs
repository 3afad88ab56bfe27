//! The examples in `--help`, and the shell completions.

use aie_tests::{aie, assert_mentions, succeed};

fn commands() -> Vec<String> {
    let help = succeed(aie().arg("--help"));
    let list = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = list.map_while(|line| line.split_whitespace().next());
    let names: Vec<String> = names.filter(|&name| name != "help").map(Into::into).collect();
    assert!(names.len() >= 13, "{help}");
    names
}

/// The `aie` crate's own test parses them all, including those that need a device, an xclbin or XRT.
#[cfg(unix)]
#[test]
fn an_example_of_each_command_runs_as_printed() {
    use std::path::Path;
    use std::process::Command;

    let (folder, server) = (crate::folder(), aie_tests::Server::start("virtual:vck5000"));
    std::os::unix::fs::symlink(server.dir(), folder.path().join("board")).unwrap();
    std::fs::write(folder.path().join("scale.s"), "done").unwrap();
    let start_of_a_trace = "80220000\nf0000000\n00000000\nfefefefe\n";
    std::fs::write(folder.path().join("trace.txt"), start_of_a_trace).unwrap();
    crate::log::write_files(folder.path());
    for name in commands() {
        let help = succeed(aie().args([&name, "--help"]));
        let examples = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
        // The server above stands for the example that starts one.
        let can_run = |line: &&str| {
            let needs_npu = line.contains("xdna") && name != "exec";
            let needs = ["vfio:", ".xclbin", "xrt-smi", "--insts", "&"];
            !needs_npu && !needs.iter().any(|it| line.contains(it))
        };
        let examples: Vec<&str> = examples.filter(can_run).collect();
        assert!(!examples.is_empty(), "{help}");
        for line in examples {
            let mut shell = Command::new("/bin/sh");
            shell.env("PATH", Path::new(aie().get_program()).parent().unwrap());
            succeed(shell.args(["-c", line]).env_remove("AIE_DEVICE").current_dir(&folder));
        }
    }
    let sum = aie_runtime::Tensor::open(folder.path().join("sum.npy")).unwrap();
    assert_eq!(sum.to_vec::<i32>().unwrap(), [3; 256]);
}

#[test]
fn each_shells_completions_know_every_command() {
    let commands = commands();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let wanted: Vec<&str> = commands.iter().map(String::as_str).chain(["insts"]).collect();
        assert_mentions(succeed(aie().args(["completions", shell])), &wanted);
    }
}

/// What is typed before a tab, and what that becomes beside the file `signal.npy`.
#[cfg(target_os = "linux")]
const COMPLETIONS: [(&str, &str); 7] = [
    ("aie sel", "selftest"),
    ("aie run --ti", "--timeout"),
    ("aie selftest --fail", "--fail-fast"),
    ("aie inject kill", "kill-link"),
    ("aie run x --out si", "signal.npy"),
    ("aie run x --in si", "signal.npy"),
    ("aie run x --in-out si", "signal.npy"),
];

/// Runs `shell` in a folder that holds its completion script as `_aie`. `None` if it is not installed.
#[cfg(target_os = "linux")]
fn in_shell(shell: &str, arguments: &[&str]) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let script = succeed(aie().args(["completions", shell]));
    std::fs::write(folder.path().join("_aie"), script).unwrap();
    std::fs::write(folder.path().join("signal.npy"), "").unwrap();
    let mut command = std::process::Command::new("timeout");
    command.args(["60", shell]).args(arguments).current_dir(&folder).env("HOME", folder.path());
    let output = command.env("TERM", "dumb").output().unwrap();
    if output.status.code() == Some(127) && std::env::var_os("CI").is_none() {
        let note = format!("skipped the completions of {shell}, which is not installed\n");
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        return None;
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{shell}: {errors}");
    Some(String::from_utf8_lossy(&output.stdout).into())
}

#[cfg(target_os = "linux")]
#[test]
fn bash_and_fish_complete_commands_options_and_files() {
    for (line, wanted) in COMPLETIONS {
        let bash = format!(
            "source _aie; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             compopt() {{ :; }}; _aie aie ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        let fish = format!("function aie; end; source _aie; complete -C '{line}' | cut -f 1");
        for (shell, script) in [("bash", bash), ("fish", fish)] {
            let Some(found) = in_shell(shell, &["-c", &script]) else { continue };
            assert_eq!(found.trim(), wanted, "{shell}: {line}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn zsh_completes_them_at_a_terminal() {
    let driver = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/release/complete.zsh");
    let lines = COMPLETIONS.map(|(line, _)| line);
    let arguments =
        [&["-f", driver, ".", "aie run x --out ", "aie run x --set "], &lines[..]].concat();
    let Some(shown) = in_shell("zsh", &arguments) else { return };
    assert!(!shown.contains("(eval)") && !shown.contains("_arguments"), "{shown}");
    for (line, wanted) in COMPLETIONS {
        assert_mentions(&shown, &[&format!("LINE<{} {wanted}", line.rsplit_once(' ').unwrap().0)]);
    }
}
