//! The hazard checker. `cargo xtask corpus` holds it to the vendors' code.

use aie_isa::Generation::{self, Aie1, Aie2, Aie2p};
use aie_isa::check::{Level, Rule, check, short_loops};
use aie_isa::{Object, assemble, assemble_unchecked, decode};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// Bundles are separated by `/`, and `5*nop` is five of them.
fn raw(generation: Generation, source: &str) -> Object {
    let line = |text: &str| match text.trim().split_once('*') {
        Some((count, text)) => format!("{text}\n").repeat(count.parse().unwrap()),
        None => format!("{text}\n"),
    };
    let source = format!(".raw\n{}", source.split('/').map(line).collect::<String>());
    assemble_unchecked(generation, &source).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

fn rules(generation: Generation, source: &str, level: Level) -> Vec<Rule> {
    let report = check(generation, raw(generation, source).code(), level);
    report.findings.iter().map(|finding| finding.rule).collect()
}

#[test]
fn each_rule_holds_to_the_cycle() {
    // The last column is how many no-ops make it right.
    for (generation, rule, first, second, least) in [
        (Aie2, Rule::Port, "mul r1, r2, r3", "add r4, r5, r6", 1),
        (Aie2, Rule::LockDistance, "acq #0, r0", "rel #1, r0", 3),
        (Aie2, Rule::LockDistance, "acq #0, r0", "lda r1, [p0]", 3),
        (Aie2, Rule::LockDistance, "rel #0, r0", "st r1, [p0]", 1),
        (Aie2p, Rule::LockDistance, "st.s8 r1, [p0]", "rel #0, r0", 6),
        (Aie1, Rule::LockDistance, "st r1, [p0]", "rel #0, #1, r0", 4),
        (Aie1, Rule::DelaySlot, "j #64", "j #64", 5),
        (Aie2p, Rule::DelaySlot, "jz r0, #64", "ret lr", 5),
        (Aie1, Rule::LateResult, "lda r1, [p0]", "ret lr / 5*nop", 1),
    ] {
        for nops in 0..=least {
            let source = format!("{first} / {nops}*nop / {second}");
            let expected = if nops < least { &[rule][..] } else { &[] };
            assert_eq!(rules(generation, &source, Level::Observed), expected, "{source}");
        }
    }
    for (generation, rule, first, second, only) in [
        (Aie2, Rule::Port, "lda p1, [p0]", "mov p2, r0", 5),
        (Aie2p, Rule::Port, "vlda x0, [p0]", "vsrs.2x wl2, bmll0, s0, srssign1", 2),
        (Aie2p, Rule::DoubleWrite, "vldb x0, [p0]", "vbcst.8 x0, r0", 4),
    ] {
        for nops in 0..9 {
            let source = format!("{first} / {nops}*nop / {second}");
            let expected = if nops == only { &[rule][..] } else { &[] };
            assert_eq!(rules(generation, &source, Level::Observed), expected, "{source}");
        }
    }
}

#[test]
fn what_chess_does_is_flagged_only_against_the_documents() {
    for source in [
        "st r1, [p0]; mov r2, r3",
        "rel #0, r0 / lda r1, [p0]",
        "lda r1, [p0] / acq #0, r0",
        "acq.cond #0, r0, r26 / lda r1, [p0]",
        "st.s8 r0, [p0] / lda r1, [p1]",
        "mul r1, r2, r3 / movx crsat, r4",
        "mov.d1 r5, r6 / mov p0, r1",
    ] {
        assert_eq!(rules(Aie2, source, Level::Observed), [], "{source}");
        assert_eq!(rules(Aie2, source, Level::Documented).len(), 1, "{source}");
    }
}

#[test]
fn every_path_is_followed() {
    let (a, b) = ("mul r1, r2, r3", "add r4, r5, r6");
    let full = "nopb; nopa; nops; nopxm; nopv";
    for source in [
        format!("jz r0, #t / 4*nop / {a} / nop / done / .align 16 / t: {b}"),
        format!("jz r0, #64 / 4*nop / {a} / {b}"),
        format!("movxm p1, #t / j p1 / 4*nop / {a} / .align 16 / t: {b}"),
        format!("j p1 / 5*nop / .align 16 / {a} / {b}"),
        format!(
            "movxm ls, #s / movxm le, #e / .align 16 / 7*{full} / s: {b} / .align 16 / e: nopb; nopa; nops; {a}; nopm; nopv"
        ),
    ] {
        assert_eq!(rules(Aie2, &source, Level::Observed), [Rule::Port], "{source}");
    }
    let call = "jl #f / 5*nop / acq #0, r0 / done / .align 16 / f: ret lr / 4*nop / rel #0, r0";
    assert_eq!(rules(Aie2, call, Level::Observed), [Rule::LockDistance]);
    assert_eq!(
        rules(Aie2, &format!("nop / {call}"), Level::Observed),
        [Rule::Alignment, Rule::LockDistance]
    );
    // No path joins these two.
    assert_eq!(
        rules(Aie2, &format!("j #t / 4*nop / {a} / {b} / .align 16 / t: done"), Level::Observed),
        []
    );
}

#[test]
fn a_loop_needs_bytes_as_well_as_bundles() {
    let full = "nopb; nopa; nops; nopxm; nopv";
    let source = |body: &str, last: &str| {
        format!("movxm ls, #s / movxm le, #e / .align 16 / s: / {body} / e: {last} / done")
    };
    let short = source("8*nop", full);
    assert_eq!(rules(Aie2, &short, Level::Observed), [Rule::LoopSetUp; 2]);
    let found = short_loops(Aie2, raw(Aie2, &short).code());
    assert!(found[1].text.starts_with("`le` is set 26 bytes and 10 bundles before"), "{found:?}");
    let as_chess = source(&format!("6*{full}"), full);
    assert_eq!(rules(Aie2, &as_chess, Level::Observed), []);
    assert_eq!(rules(Aie2, &as_chess, Level::Documented), [Rule::LoopSetUp]);
    assert_eq!(rules(Aie2, &source(&format!("7*{full}"), "nop"), Level::Observed), [Rule::LoopEnd]);
    let branches = source(&format!("7*{full} / jz r0, #s / 5*nop"), full);
    assert_eq!(rules(Aie2, &branches, Level::Observed), [Rule::LoopEnd]);
}

#[test]
fn raw_code_is_refused_at_its_line() {
    let error = assemble(Aie2, "nop\n.raw\nmul r1, r2, r3\n  add r4, r5, r6\n.endraw").unwrap_err();
    assert_eq!((error.line, error.column), (4, 3));
    assert!(
        error.message.starts_with("port: `add r4, r5, r6` issues 1 cycle after `mul"),
        "{error}"
    );
}

/// Measured on the bytes, with nothing of the checker's.
#[test]
fn a_short_loop_is_padded_in_front_of_its_body() {
    for generation in Generation::ALL {
        let source = "nop\nmov lc, r0\n.loop\nbody: add r1, r1, #1\n.endloop\nafter: done";
        let object = assemble(generation, source).unwrap();
        let (mut at, mut set) = (0, Vec::new());
        while let Ok(bundle) = decode(generation, &object.code()[at..]) {
            let text = bundle.to_string();
            let value = text.split_once(" ls, #").or(text.split_once(" le, #"));
            set.extend(value.map(|(_, value)| (at as u32, value.parse::<u32>().unwrap())));
            at += bundle.size();
        }
        let [(_, start), (last_write, end)] = set[..] else { panic!("{set:?}") };
        assert!((112..128).contains(&(end - last_write)), "{generation}: {set:?}");
        assert_eq!(
            [Some(start), Some(end + 16)],
            ["body", "after"].map(|it| object.address_of(it))
        );
        assert_eq!(end - start, 16, "{generation}");
    }
}

/// Bundles that compilers made, or that cover the table, without those that steer.
fn bundles(generation: Generation) -> Vec<&'static str> {
    let vectors = match generation {
        Aie1 => include_str!("data/aie1-decode-vectors.tsv"),
        Aie2 => include_str!("data/aie2-decode-vectors.tsv"),
        Aie2p => include_str!("data/aie2p-decode-vectors.tsv"),
    };
    let texts = vectors
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split('\t').nth(1));
    let steers = |text: &str| {
        let word = |word: &str| {
            word.starts_with(['j', 'b']) && !word.starts_with("bm")
                || ["ret", "ls", "le"].contains(&word)
        };
        text.split([' ', ',']).any(word)
    };
    texts.filter(|text| !steers(text) && assemble(generation, text).is_ok()).collect()
}

#[test]
fn whatever_the_assembler_schedules_meets_the_documented_figures() {
    for generation in Generation::ALL {
        let [branch, call] = match generation {
            Aie1 => ["bnez r1,", "jal"],
            Aie2 | Aie2p => ["jnz r1,", "jl"],
        };
        let bundles = bundles(generation);
        assert!(bundles.len() > 100, "{generation}: {}", bundles.len());
        let run = prop::collection::vec(select(bundles), 0..7).prop_map(|lines| lines.join("\n"));
        let config = Config {
            cases: 40,
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..Config::default()
        };
        proptest!(config, |(runs in prop::array::uniform7(run), shape in 0..4)| {
            let [a, b, c, d, e, f, g] = runs;
            let within = [String::new(), format!("{branch} #skip"), format!("{call} #f"), "mov lc, r2".into()];
            let within = &within[shape as usize];
            let source = format!(
                "top:\n{a}\n{branch} #out\n{b}\nmov lc, r0\n.loop\n{c}\n{within}\n{d}\nskip:\n.endloop\n\
                 .loop\n{e}\n.endloop\nout:\n{call} #f\n{f}\nj #top\nf:\n{g}\nret lr"
            );
            let object = assemble(generation, &source).unwrap();
            let findings = check(generation, object.code(), Level::Documented).findings;
            prop_assert!(findings.is_empty(), "{findings:?}\n{source}");
        });
    }
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_bytes_give_findings_that_lie_in_them(code in prop::collection::vec(any::<u8>(), 0..400)) {
        for generation in Generation::ALL {
            let report = check(generation, &code, Level::Documented);
            prop_assert!(report.findings.iter().all(|finding| (finding.address as usize) < code.len()));
        }
    }
}
