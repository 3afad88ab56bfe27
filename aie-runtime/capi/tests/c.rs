//! The shared library, as C programs and our own `hsa:` backend use it.

#![cfg(target_os = "linux")]

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};

use aie_runtime::Device;
use aie_runtime::selftest::{self, Verdict};
use aie_runtime::virtual_board::{Board, BoardOptions, XaieSocket};
use tempfile::TempDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libaie_capi.so")
}

/// Builds `source` into the program `a.out` of a new folder.
fn compile(source: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("main.c"), source).unwrap();
    let mut cc = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    cc.args(["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c", "-I"]);
    let output = cc.arg(Path::new(CRATE).join("include")).arg(library()).current_dir(&dir).output();
    let output = output.expect("a C compiler is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    dir
}

fn run(program: &TempDir, device: &str, argument: &str) -> (String, String) {
    let mut command = Command::new(program.path().join("a.out"));
    command.arg(argument).env("AIE_DEVICE", device).env_remove("AIE_CAPI_DEVICE");
    let Output { stdout, stderr, .. } = command.output().unwrap();
    (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn a_c_host_translates_and_moves_data_through_a_tile() {
    let host = compile(include_str!("host.c"));
    let passed = ("passed\n".to_owned(), String::new());
    assert_eq!(run(&host, "", "native"), passed);
    assert_eq!(run(&host, "virtual:vck5000,stock", "stock"), passed);

    let (dir, stop) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let device = format!("pci:{}", dir.path().display());
    let (output, errors) = run(&host, &device, "native");
    assert!(output.is_empty() && errors.contains(&format!("cannot open {device}")), "{errors}");

    let board = Board::create_in(&dir, BoardOptions::default()).unwrap();
    let outcome = std::thread::scope(|threads| {
        threads.spawn(|| board.serve(&stop));
        let outcome = threads.spawn(|| run(&host, &device, "native")).join();
        stop.store(true, Ordering::Release);
        outcome
    });
    assert_eq!(outcome.unwrap(), passed);
}

#[test]
fn a_host_for_the_simulator_starts_afresh_each_time_with_memory_from_address_zero() {
    let sim = Path::new(CRATE).join("sim");
    let own = include_str!("simulated.c").replace("#include \"main_rts.h\"", "");
    let host = compile(&format!("#include \"{}/ess.c\"\n{own}", sim.display()));
    let run = || {
        let output = Command::new(host.path().join("a.out")).current_dir(&host).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(run().contains("start `aie serve"));

    let (dir, stop) = (host.path().join("board"), AtomicBool::new(false));
    let board = Board::create_in(&dir, BoardOptions::default()).unwrap();
    let socket = XaieSocket::announce_in(&host).unwrap();
    let outcome = std::thread::scope(|threads| {
        threads.spawn(|| board.serve(&stop));
        threads.spawn(|| socket.serve(&board, &stop, |fault| panic!("{fault}")));
        let runs = threads.spawn(|| {
            let twice = [run(), run()];
            let _owner = Device::open(&format!("pci:{}", dir.display())).unwrap();
            (twice, run())
        });
        let outcome = runs.join();
        stop.store(true, Ordering::Release);
        outcome
    });
    let (twice, beside_an_owner) = outcome.unwrap();
    assert_eq!(twice, ["passed\n"; 2]);
    assert!(beside_an_owner.contains("another program holds"), "{beside_an_owner}");
}

#[test]
fn the_hsa_backend_passes_the_selftest_on_it() {
    let device = Device::open(&format!("hsa:{}", library().display())).unwrap();
    let mut passed = 0;
    for check in selftest::checks().map(selftest::Check::allow_hang) {
        let report = check.run(&device);
        assert_ne!(report.verdict, Verdict::Fail, "{}: {}", check.name(), report.detail);
        passed += usize::from(report.verdict == Verdict::Pass);
    }
    assert!(2 * passed > selftest::checks().count(), "only {passed} checks ran");
}

/// The three headers, with their macros expanded.
fn declarations() -> (String, String) {
    let includes = ["hsa", "hsa_ext_amd", "hsa_ext_aie"].map(|h| format!("#include <hsa/{h}.h>\n"));
    let dir = compile(&(includes.concat() + "int main(void) { return 0; }\n"));
    let mut cc = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    cc.args(["-E", "-P", "main.c", "-I"]).arg(Path::new(CRATE).join("include")).current_dir(&dir);
    (includes.concat(), String::from_utf8(cc.output().unwrap().stdout).unwrap())
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

#[test]
fn every_function_of_the_headers_is_exported() {
    let (includes, text) = declarations();
    let is_function =
        |name: &&str| name.starts_with("hsa_") && !name.ends_with("_t") && !name.ends_with("_s");
    let table: Vec<_> =
        names(&text).filter(is_function).map(|f| format!("(void (*)(void)){f}")).collect();
    assert!(table.len() > 60);
    let table = table.join(",\n");
    compile(&format!(
        "{includes}void (*all[])(void) = {{{table}}};\nint main(void) {{ return 0; }}\n"
    ));
}

#[test]
fn the_headers_agree_with_rocms() {
    let reference = Path::new(CRATE).join("../../../shared/reference/host/hsa-abi.txt");
    let Ok(abi) = fs::read_to_string(&reference) else {
        assert!(std::env::var_os("CI").is_none(), "CI needs {}", reference.display());
        return eprintln!("skipped: {} is absent", reference.display());
    };
    let (mut source, text) = declarations();
    let declared: Vec<_> = names(&text).collect();
    let (mut structure, mut count) = (None, 0);
    for line in abi.lines() {
        let fact = match *line.split_whitespace().collect::<Vec<_>>() {
            ["struct", name, "size", size, ..] => {
                structure = declared.contains(&name).then_some(name);
                structure.map(|name| format!("sizeof({name}) == {size}"))
            }
            [offset, _, field] if offset.starts_with('+') && declared.contains(&field) => {
                structure.map(|name| format!("offsetof({name}, {field}) == {offset}"))
            }
            [name, value, _] if name.starts_with("HSA_") && declared.contains(&name) => {
                Some(format!("{name} == {value}"))
            }
            _ => None,
        };
        if let Some(fact) = fact {
            writeln!(source, "_Static_assert({fact}, \"\");").unwrap();
            count += 1;
        }
    }
    assert!(count > 120, "only {count} facts were compared");
    compile(&(source + "int main(void) { return 0; }\n"));
}
