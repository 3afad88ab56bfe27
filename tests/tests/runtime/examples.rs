use aie_tests::{example, succeed};

#[test]
fn the_readme_shows_what_the_deadlock_example_prints_and_draws() {
    let folder = tempfile::tempdir().unwrap();
    let picture = folder.path().join("mixer.svg");
    let printed = succeed(example("deadlock").arg(&picture));
    let readme = include_str!("../../../README.md");
    let (_, shown) = readme.split_once("```text\n").unwrap();
    let lines =
        shown.lines().take_while(|&line| line != "```").skip(1).filter(|line| line.trim() != "...");
    assert!(lines.clone().count() >= 3);
    for line in lines {
        assert!(printed.lines().any(|printed| printed == line), "{line}\nis not in\n{printed}");
    }
    assert_eq!(std::fs::read_to_string(picture).unwrap(), include_str!("../../../docs/mixer.svg"));
}

#[test]
fn the_readmes_graph_is_diagnosed_on_an_npu_too() {
    let printed = succeed(example("deadlock").env("AIE_DEVICE", "virtual:npu1"));
    assert!(printed.contains("cause: `right`") && printed.contains("ok  "), "{printed}");
}
