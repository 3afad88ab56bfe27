//! Choosing among the images of an offload wrapper.

use std::process::Command;

use aie_hal::tile::Description;
use aie_isa::Generation;
use aie_program::{Program, ProgramError};

use crate::samples::{self, core_elf, noted, offload, section, spirv};
use crate::{assert_says, refusal};

/// LLVM's packager, under its plain name or one of Debian's numbered ones.
fn packager() -> Option<String> {
    let names = ["".into()].into_iter().chain((15..=22).map(|version| format!("-{version}")));
    let mut tools = names.map(|suffix: String| format!("clang-offload-packager{suffix}"));
    tools.find(|tool| Command::new(tool).arg("--version").output().is_ok())
}

#[test]
fn the_right_image_is_taken_from_a_bundle_that_llvm_made() {
    let Some(packager) = packager() else {
        assert!(std::env::var_os("CI").is_none(), "CI needs clang-offload-packager");
        eprintln!("skipped: clang-offload-packager is not installed");
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let pack = |images: &[(&str, Vec<u8>, &str)]| {
        let mut command = Command::new(&packager);
        for (name, bytes, keys) in images {
            std::fs::write(folder.path().join(name), bytes).unwrap();
            command.arg(format!("--image=file={name},kind=openmp,{keys}"));
        }
        assert!(command.args(["-o", "bundle"]).current_dir(&folder).status().unwrap().success());
        std::fs::read(folder.path().join("bundle")).unwrap()
    };
    let bundle = pack(&[
        ("gpu.spv", spirv(), "triple=spirv64-intel,arch=pvc"),
        ("odd.bc", b"BC\xc0\xde1".to_vec(), "triple=amdgcn-amd-amdhsa,arch=gfx90a"),
        ("strix.o", samples::pdi(), "triple=aie2p-none-unknown-elf,arch=npu2"),
        ("phoenix.o", core_elf(Generation::Aie2), "triple=aie2-none-unknown-elf,arch=npu1"),
        (
            "first.o",
            samples::airbin(),
            "triple=aie-none-unknown-elf,arch=xcvc1902,version=2.5,compile-opts=-O2,link-opts=-s",
        ),
        ("second.o", core_elf(Generation::Aie1), "triple=aie-none-unknown-elf,arch=later"),
    ]);
    let nested = pack(&[("inner.o", bundle.clone(), "triple=x86_64-unknown-linux")]);
    let host = samples::elf(0, 62, 0, &[section(".llvm.offloading", 0x6FFF_4C0B, bundle.clone())]);
    for file in [bundle, nested, host] {
        let program = Program::from_bytes(file).unwrap();
        assert_eq!(program.images().len(), 6);
        let image = program.image_for(Description::XCVC1902).unwrap();
        let described =
            [image.name(), image.version(), image.compile_options(), image.link_options()];
        assert_eq!(described, ["aie-none-unknown-elf xcvc1902", "2.5", "-O2", "-s"]);
        assert_eq!(
            program.image_for(Description::NPU1).unwrap().name(),
            "aie2-none-unknown-elf npu1"
        );
        assert_eq!(
            program.image_for(Description::NPU2).unwrap().name(),
            "aie2p-none-unknown-elf npu2"
        );
    }
}

#[test]
fn when_no_image_fits_each_has_its_reason() {
    let bundle = [
        offload(2, 6, &[("arch", "pvc")], &spirv()),
        vec![0; 8],
        offload(1, 1, &[], &core_elf(Generation::Aie2)),
    ]
    .concat();
    match Program::from_bytes(bundle).unwrap().image_for(Description::XCVC1902) {
        Err(ProgramError::NoImageFits { reasons, .. }) => assert_eq!(
            reasons,
            [
                "image 0 (pvc): SPIR-V, for which no AI Engine compiler exists",
                "image 1: built for AIE2, not AIE1",
            ]
        ),
        other => panic!("{other:?}"),
    }
}

#[test]
fn images_for_other_machines_are_named_and_spoil_no_bundle() {
    let mut object = core_elf(Generation::Aie2);
    object[16] = 1;
    let mut big_endian = samples::elf(0, 21, 0, &[]);
    big_endian[5] = 2;
    let images = [object, big_endian, samples::elf(0x40, 224, 0, &[]), samples::airbin()];
    let bundle = images.map(|image| offload(1, 1, &[], &image)).concat();
    let program = Program::from_bytes(bundle).unwrap();
    assert!(program.image_for(Description::XCVC1902).is_ok());
    assert_says(
        program.image_for(Description::NPU1).unwrap_err(),
        &["0: an object file", "1: an ELF file for a big-endian", "2: an ELF file for an AMD GPU"],
    );
}

#[test]
fn bad_notes_are_passed_over_with_a_warning() {
    let notes = [
        (1, "1.0"),
        (2, "4"),
        (2, "9"),
        (7, "?"),
        (3, "0\x000"),
        (3, "1\x005\0\0"),
        (3, "2\x001\0\0"),
        (3, "3\x000\0-O2\0-g"),
        (3, "3\x000\0again\0"),
        (3, "4\x000\0\0"),
    ];
    let images =
        ["0", "1", "2_0", "2_1", "3", "4"].map(|suffix| (suffix, core_elf(Generation::Aie1)));
    let program = Program::from_bytes(noted(&notes, &images)).unwrap();
    let [image] = program.images() else { panic!("{:?}", program.images()) };
    assert_eq!(
        [image.name(), image.version(), image.compile_options(), image.link_options()],
        ["image 3", "1.0", "-O2", "-g"]
    );
    assert_says(
        program.warnings().join("\n"),
        &[
            "repeated note of type 2",
            "unknown type 7",
            "fewer than four",
            "image 1, whose format",
            "repeated note for image 3",
            "image 0, which no note",
            "image 2, which is split but not native",
            "image 4, which lies past",
        ],
    );
    assert_says(refusal(noted(&[(1, "2.0"), (2, "0")], &[])), &["version `2.0`"]);
}

#[test]
fn the_parts_of_a_split_image_are_linked() {
    let part = |source| aie_isa::assemble(Generation::Aie1, source).unwrap().to_elf();
    let (user, table) = (
        part(".extern table\nmov.u20 p0, #table"),
        part(".global table\n.data 0x38040\ntable: .word 1"),
    );
    let notes = [(1, "1.0"), (2, "1"), (3, "0\x000\0\0")];
    let program =
        Program::from_bytes(noted(&notes, &[("0_0", user.clone()), ("0_1", table)])).unwrap();
    let code = program.image_for(Description::XCVC1902).unwrap().code();
    assert_eq!(
        aie_isa::decode(Generation::Aie1, &code[0].1).unwrap().to_string(),
        format!("mov.u20 p0, #{}", 0x38040)
    );

    let alone = Program::from_bytes(noted(&notes, &[("0", user)])).unwrap();
    assert_says(
        alone.image_for(Description::XCVC1902).unwrap_err(),
        &["imports `table`, which nothing defines"],
    );
}
