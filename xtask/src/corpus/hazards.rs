//! The hazard checker passes the vendors' code, and catches each rule once that code is changed to
//! break it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aie_isa::check::{Level, Rule, check};
use aie_isa::{Generation, assemble_unchecked, decode};
use aie_runtime::Program;
use anyhow::{Result, bail, ensure};

use super::{Tally, entries};

/// How many places of each program are changed for each rule.
const PLACES: usize = 3;
const LOAD: &str = "lda r1, [p0], #4";

/// A change at a bundle: the new code, and the address at which the rule is then broken.
type Mutation = fn(&Code, usize) -> Option<(Vec<u8>, u32)>;

const MUTATIONS: [(Rule, Mutation); 8] = [
    (Rule::LoopSetUp, Code::set_the_end_late),
    (Rule::LoopEnd, Code::shorten_the_last_bundle),
    (Rule::Port, Code::take_a_loads_port),
    (Rule::DoubleWrite, Code::write_with_a_load),
    (Rule::LockDistance, Code::load_after_an_acquire),
    (Rule::DelaySlot, Code::jump_in_a_delay_slot),
    (Rule::Alignment, Code::move_a_target),
    (Rule::LateResult, Code::load_in_the_last_delay_slot),
];

pub(super) fn check_all(corpus: &Path, tally: &mut Tally) -> Result<()> {
    let mut programs = BTreeSet::new();
    for folder in entries(corpus)?.iter().filter(|entry| entry.is_dir()) {
        for file in entries(folder)? {
            // Whether a file should open is another check's business.
            let Ok(program) = Program::open(&file) else { continue };
            let Ok(hazards) = program.check(Level::Observed) else { continue };
            programs.extend(program.images().iter().flat_map(|it| it.code()).map(|(_, code)| code));
            let name = file.strip_prefix(corpus)?.display().to_string();
            tally.check(&format!("hazards {}", name.escape_debug()), || {
                match &hazards.findings[..] {
                    [] => Ok(format!(
                        "none in {} bundles, {} unknown",
                        hazards.bundles, hazards.unknown
                    )),
                    [first, ..] => bail!("{} found, such as: {first}", hazards.findings.len()),
                }
            });
        }
    }
    let programs = LazyCell::new(|| Vec::from_iter(programs.into_iter().filter_map(Code::new)));
    for (rule, mutation) in MUTATIONS {
        tally.check(&format!("hazards planted, {rule}"), || mutate(&programs, rule, mutation));
    }
    Ok(())
}

fn mutate(programs: &[Code], rule: Rule, mutation: Mutation) -> Result<String> {
    let mut caught = BTreeMap::new();
    for code in programs {
        for (bytes, address) in
            (0..code.bundles.len()).filter_map(|at| mutation(code, at)).take(PLACES)
        {
            let findings = check(code.generation, &bytes, Level::Observed).findings;
            ensure!(
                findings.iter().any(|finding| (finding.rule, finding.address) == (rule, address)),
                "missed at {address:#x} of {} code; found {findings:?}",
                code.generation
            );
            *caught.entry(code.generation.to_string()).or_insert(0) += 1;
        }
    }
    ensure!(!caught.is_empty(), "no program has a place for it");
    let counts: Vec<_> = caught.iter().map(|(name, count)| format!("{count} on {name}")).collect();
    Ok(format!("all caught: {}", counts.join(", ")))
}

/// A bundle in its place, as text.
struct Line {
    address: u32,
    end: u32,
    text: String,
}

impl Line {
    /// What follows `start` in the operation that starts so.
    fn after(&self, start: &str) -> Option<&str> {
        self.text.split("; ").find_map(|operation| operation.strip_prefix(start))
    }

    /// The constant that it moves into `register`.
    fn sets(&self, register: &str) -> Option<u32> {
        let (_, rest) = self.text.split_once(&format!(" {register}, #"))?;
        rest.split(';').next()?.parse().ok()
    }

    fn is_branch(&self) -> bool {
        ["j", "ret", "beqz", "bnez"].iter().any(|start| self.after(start).is_some())
    }
}

/// One core's program, and the bundles that it can reach.
struct Code {
    generation: Generation,
    bytes: Vec<u8>,
    bundles: Vec<Line>,
}

impl Code {
    /// Reads it as the generation that gets furthest with no unknown bundle.
    fn new(bytes: Vec<u8>) -> Option<Self> {
        let reports = Generation::ALL.map(|it| (it, check(it, &bytes, Level::Observed)));
        let whole = reports.into_iter().filter(|(_, report)| report.unknown == 0);
        let (generation, report) = whole.max_by_key(|(_, report)| report.bundles.len())?;
        let bundle = |&address: &u32| {
            let bundle = decode(generation, &bytes[address as usize..]).ok()?;
            Some(Line { address, end: address + bundle.size() as u32, text: bundle.to_string() })
        };
        let bundles = report.bundles.iter().map(bundle).collect::<Option<_>>()?;
        Some(Self { generation, bytes, bundles })
    }

    fn assemble(&self, text: &str) -> Option<Vec<u8>> {
        Some(assemble_unchecked(self.generation, &format!(".raw\n{text}")).ok()?.code().to_vec())
    }

    /// Whether the `count` bundles after bundle `at` follow it with no gap, and none is a delay slot.
    fn is_straight(&self, at: usize, count: usize) -> bool {
        self.bundles.get(at.saturating_sub(5)..=at + count).is_some_and(|run| {
            run.windows(2).all(|pair| pair[0].end == pair[1].address && !pair[0].is_branch())
        })
    }

    /// The code with `text` in place of bundle `at`, and of as many more as it needs room from.
    fn replace(&self, at: usize, text: &str) -> Option<(Vec<u8>, u32)> {
        let (start, mut new) = (self.bundles.get(at)?.address, self.assemble(text)?);
        let end = self.bundles[at..].iter().find(|it| it.end >= start + new.len() as u32)?.end;
        new.extend(self.assemble("nop")?.repeat(((end - start) as usize - new.len()) / 2));
        Some(([&self.bytes[..start as usize], &new, &self.bytes[end as usize..]].concat(), start))
    }

    fn find(&self, address: u32) -> Option<usize> {
        self.bundles.iter().position(|bundle| bundle.address == address)
    }

    /// Moves the bundle that sets `le` down to just before a short body.
    fn set_the_end_late(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        let (bundle, end) = (&self.bundles[at], self.bundles[at].sets("le")?);
        let start =
            self.bundles.iter().filter_map(|it| it.sets("ls")).filter(|&it| it <= end).max()?;
        let size = bundle.end - bundle.address;
        (size + end - start < 94 && self.is_straight(at, self.find(start)?.checked_sub(at)?)).then(
            || {
                let mut bytes = self.bytes.clone();
                bytes[bundle.address as usize..start as usize].rotate_left(size as usize);
                (bytes, start - size)
            },
        )
    }

    fn shorten_the_last_bundle(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        self.replace(self.find(self.bundles[at].sets("le")?)?, "nop")
    }

    /// The register of a scalar load, and the bundle in which a one-cycle operation writes with it.
    fn landing(&self, at: usize) -> Option<(&str, usize)> {
        let register = self.bundles[at].after("lda r")?.split(',').next()?;
        let cycles = match self.generation {
            Generation::Aie1 => 7,
            Generation::Aie2 | Generation::Aie2p => 6,
        };
        self.is_straight(at, cycles).then_some((register, at + cycles))
    }

    fn take_a_loads_port(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        let (register, at) = self.landing(at)?;
        self.replace(at, if register == "0" { "mova r1, #0" } else { "mova r0, #0" })
    }

    fn write_with_a_load(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        let (register, at) = self.landing(at)?;
        self.replace(at, &format!("or r{register}, r0, r0"))
    }

    fn load_after_an_acquire(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        self.bundles[at].after("acq ").filter(|_| self.is_straight(at, 1))?;
        self.replace(at + 1, LOAD)
    }

    fn jump_in_a_delay_slot(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        self.bundles[at].is_branch().then(|| self.replace(at + 3, "j #0"))?
    }

    fn move_a_target(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        let bundle = &self.bundles[at];
        let target: u32 =
            bundle.after("j #").or(bundle.after("jl #")).or(bundle.after("jal #"))?.parse().ok()?;
        let next = self.bundles[self.find(target)?].end;
        let text = bundle.text.replace(&format!(" #{target}"), &format!(" #{next}"));
        (!next.is_multiple_of(16)).then(|| self.replace(at, &text))?
    }

    fn load_in_the_last_delay_slot(&self, at: usize) -> Option<(Vec<u8>, u32)> {
        self.bundles[at].after("jl #").or(self.bundles[at].after("jal #"))?;
        self.replace(at + 5, LOAD)
    }
}
