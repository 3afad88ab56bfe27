//! The command, against ONNX Runtime and with bad input.
//!
//! `reference.json` is what `reference.py` printed for its texts, with ONNX Runtime 1.32.0.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Output};
use std::{fs, thread};

use serde_json::{Value, json};

/// Only CI may download the model unasked.
fn is_ci() -> bool {
    std::env::var_os("CI").is_some()
}

fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_aie-embed"));
    command.env_remove("AIE_DEVICE").env("HF_HUB_OFFLINE", if is_ci() { "0" } else { "1" });
    command
}

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// Gives `None` if the model is not at hand.
fn with_model(command: &mut Command) -> Option<Output> {
    let output = command.output().unwrap();
    if !is_ci() && errors(&output).contains("HF_HUB_OFFLINE is set") {
        eprintln!("skipped: the model is not in the hub's cache until `aie-embed` has run once");
        return None;
    }
    assert!(output.status.success(), "{}", errors(&output));
    assert!(!errors(&output).contains("subnormal"), "{}", errors(&output));
    Some(output)
}

fn reference() -> Vec<Value> {
    serde_json::from_str(include_str!("reference.json")).unwrap()
}

fn texts(cases: &[Value]) -> impl Iterator<Item = &str> {
    cases.iter().map(|case| case["text"].as_str().unwrap())
}

fn cosine(a: &Value, b: &Value) -> f64 {
    let [a, b] = [a, b].map(|it| it["embedding"].as_array().unwrap());
    assert_eq!((a.len(), b.len()), (384, 384));
    a.iter().zip(b).map(|(a, b)| a.as_f64().unwrap() * b.as_f64().unwrap()).sum()
}

fn assert_agrees(output: &Output, cases: &[Value]) {
    let ours: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(texts(&ours).eq(texts(cases)));
    for (ours, theirs) in ours.iter().zip(cases) {
        assert!((cosine(ours, ours) - 1.0).abs() < 1e-4);
        assert!(cosine(ours, theirs) > 0.9995, "{}: {}", ours["text"], cosine(ours, theirs));
    }
}

#[test]
fn short_sentences_agree_with_onnx_runtime_and_are_ranked() {
    // Each NPU has a product of its own. One test runs all, so that only one downloads.
    let (cases, folder) = (reference(), tempfile::tempdir().unwrap());
    let file = folder.path().join("profile.json");
    let mut first = command();
    first.args(["--json", "--device", "virtual:npu1,reload"]).args(texts(&cases[..2]));
    let Some(output) = with_model(&mut first) else { return };
    assert_agrees(&output, &cases[..2]);

    let mut second = command();
    second.env("AIE_DEVICE", "virtual:npu2").arg("--json").arg("--profile").arg(&file);
    assert_agrees(&with_model(second.args(texts(&cases[..1]))).unwrap(), &cases[..1]);
    let profile: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let stages = profile["stages"].as_array().unwrap();
    let cycles: u64 = stages.iter().map(|stage| stage["cycles"].as_u64().unwrap()).sum();
    assert_eq!((stages.len(), profile["cycles"].as_u64()), (6, Some(cycles)));
    // Each of four ports takes 8 bytes in a cycle.
    assert!(cycles > 6 * 12 * 384 * 384 * 2 / 32);

    let (given, mut third) = ([0, 1, 0].map(|case| cases[case].clone()), command());
    let output = with_model(third.args(["--device", "virtual:vek280"]).args(texts(&given)));
    let ranking = String::from_utf8(output.unwrap().stdout).unwrap();
    assert_eq!(ranking.lines().count(), 3);
    for (line, case) in ranking.lines().zip([&given[0], &given[2], &given[1]]) {
        let (similarity, text) = line.trim().split_once("  ").unwrap();
        assert!((similarity.parse::<f64>().unwrap() - cosine(case, &given[0])).abs() < 0.01);
        assert_eq!(text, case["text"]);
    }
}

#[test]
#[ignore = "it takes two minutes with --release"]
fn sentences_of_all_lengths_agree() {
    let cases = reference();
    for device in ["virtual:npu1", "virtual:npu2"] {
        let mut command = command();
        command.args(["--json", "--device", device]).args(texts(&cases));
        let Some(output) = with_model(&mut command) else { return };
        assert_agrees(&output, &cases);
        assert!(errors(&output).contains("cut to 256"), "{}", errors(&output));
    }

    // Each number of tokens in a column has a kernel of its own.
    for (device, columns) in [("virtual:npu1", 4), ("virtual:npu2", 8)] {
        for groups in 1..=8 {
            let (cases, mut command) =
                (vec![cases[2].clone(); groups * columns * 4 / 10], command());
            command.args(["--json", "--device", device]).args(texts(&cases));
            assert_agrees(&with_model(&mut command).unwrap(), &cases);
        }
    }
}

#[track_caller]
fn assert_refused(command: &mut Command, status: i32, words: &str) {
    let output = command.env("HF_HUB_OFFLINE", "1").output().unwrap();
    assert!(errors(&output).contains(words), "{}", errors(&output));
    assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0));
}

#[test]
fn wrong_usage_is_refused() {
    assert_refused(&mut command(), 2, "<SENTENCE>");
    assert_refused(command().args(["a", " \t"]), 2, "sentence 2 is empty");
    assert_refused(command().args(["a", "--device", "virtual:npu9"]), 2, "npu9");
    assert_refused(command().args(["a", "--device", "virtual:vck5000"]), 1, "virtual:npu1");
}

#[test]
fn a_missing_or_wrong_model_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let refused =
        |words| assert_refused(command().arg("a").arg("--model").arg(folder.path()), 1, words);
    assert_refused(command().arg("a").env("HF_HUB_CACHE", folder.path()), 1, "lacks config.json");
    refused("has no config.json");

    let mut config = json!({
        "model_type": "bert", "hidden_size": 768, "intermediate_size": 1536, "hidden_act": "gelu",
        "num_attention_heads": 12, "num_hidden_layers": 6, "layer_norm_eps": 1e-12,
        "vocab_size": 9, "max_position_embeddings": 512, "type_vocab_size": 2,
    });
    write("config.json", config.to_string().as_bytes());
    write("tokenizer.json", b"{}");
    write("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n");
    refused("its `hidden_size` is 768, not 384");
    let over_weights = folder.path().join("model.safetensors");
    let mut overwriting = command();
    overwriting.arg("a").arg("--model").arg(folder.path()).arg("--profile").arg(over_weights);
    assert_refused(&mut overwriting, 2, "would overwrite");

    config["hidden_size"] = 384.into();
    write("config.json", config.to_string().as_bytes());
    refused("no whole safetensors file");
    write("model.safetensors", b"\x02\0\0\0\0\0\0\0{}");
    refused("no tensor `embeddings.word_embeddings.weight`");
}

/// A server whose every file is `{}`. It names their version to the requests that start with `method`.
fn hub(method: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            if method == "silent" {
                thread::sleep(std::time::Duration::from_secs(60));
            }
            let status = if request.contains("Bearer key") { "200 OK" } else { "401 Unauthorized" };
            let version =
                if request.starts_with(method) { "etag: 1\r\nx-repo-commit: ab12\r\n" } else { "" };
            let rest = "content-range: bytes 0-1/2\r\ncontent-length: 2\r\nconnection: close";
            _ = stream
                .write_all(format!("HTTP/1.1 {status}\r\n{version}{rest}\r\n\r\n{{}}").as_bytes());
        }
    });
    url
}

#[test]
fn files_come_from_a_hub_or_a_mirror_into_the_cache() {
    for (method, token, words) in [
        ("GET", "key", "`model_type` is null"),
        ("HEAD", "key", "`model_type` is null"),
        ("none", "key", "does not answer as a hub does"),
        ("silent", "key", "silent for 2s"),
        ("GET", "wrong", "401"),
    ] {
        let (cache, mut command) = (tempfile::tempdir().unwrap(), command());
        for proxy in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
        command.env("HF_HUB_CACHE", cache.path()).env("HF_ENDPOINT", hub(method));
        command.env("HF_HUB_DOWNLOAD_TIMEOUT", if method == "silent" { "2" } else { "60" });
        let output = command.env("HF_HUB_OFFLINE", "0").env("HF_TOKEN", token).arg("a").output();
        let errors = errors(&output.unwrap());
        assert!(errors.contains(words), "{errors}");
        let offline = if words.contains("model_type") { words } else { "lacks config.json" };
        assert_refused(&mut command, 1, offline);
    }
}
