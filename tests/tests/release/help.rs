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

/// The `aie` crate's own test parses them all, including those that need a card, an xclbin or XRT.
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
            !["vfio:", ".xclbin", "xrt-smi", "--insts", "&"].iter().any(|it| line.contains(it))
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

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_an_option() {
    let script = succeed(aie().args(["completions", "bash"]))
        + "COMP_WORDS=(aie run --ti); COMP_CWORD=2; _aie aie --ti run; echo ${COMPREPLY[@]}";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("script");
    std::fs::write(&path, script).unwrap();
    assert_eq!(succeed(std::process::Command::new("bash").arg(path)), "--timeout\n");
}
