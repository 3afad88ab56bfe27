//! The less common files of the NPUs' tools, and what they say of their target.

use aie_hal::Col;
use aie_hal::tile::{Description, Generation};
use aie_program::graph::{Code, Graph};
use aie_program::{Instructions, Module, Program};

use crate::samples::{self, Section, TRANSACTION, section, words};
use crate::{assert_says, inspect, refusal};

/// [`samples::pdi`] with its commands in groups, and the data of its block write after them.
pub(crate) fn transformed_pdi() -> Vec<u8> {
    let groups = [
        &[2, 2, 0x1F000, 0xC00, 0x400, 0x1F004, 0x30, 0x10][..],
        &[3, 2, 0x3F010, 0x8000_0005, 0x3F114, 0x8000_0000],
        &[5, 1, 0, 0x22_0000, 0, 300],
    ];
    let (groups, mut pdi) = (words(&groups.concat()), samples::pdi());
    let size = groups.len() as u32;
    pdi.splice(0x140..0x14C, words(&[1, size, size << 16 | 0x8966]));
    pdi.truncate(0x164);
    [pdi, groups, words(&Vec::from_iter(1..=300))].concat()
}

pub(crate) const DPU_SEQUENCE: [u32; 17] = [
    0x0201_0100,
    0xA_0600,
    2,
    0,
    0x0B01_0023,
    0x100,
    0,
    0,
    0,
    0,
    0,
    0,
    0,
    0x0F00_0000,
    0x1_D220,
    4,
    9,
];

/// Two kernels over four columns. `main` loads PDI `id`, and the file has PDI 2.
pub(crate) fn full_elf(main: &str, id: u32) -> Vec<u8> {
    let loads = words(&[0x0604_0100, 0x0104, 1, 32, id << 16 | 8, 0, 0, 0]);
    let list = [
        ("_Z5otherPc", 0, 0, 0x22, 0),
        ("first", 0, 0, 0x21, 1),
        (main, 0, 0, 0x22, 0),
        ("second", 0, 0, 0x21, 3),
    ];
    let [table, names] = samples::symbols(2, 5, &list);
    let group =
        |info, member| Section { link: 4, info, ..section(".group", 17, words(&[1, member])) };
    let note = [words(&[4, 4, 6]), b"XRT\0".into(), words(&[4])].concat();
    let sections = [
        section(".pdi.2", 1, samples::pdi()),
        section(".ctrltext.0", 1, words(&TRANSACTION)),
        section(".ctrltext.1", 1, loads),
        table,
        names,
        group(2, 2),
        group(4, 3),
        section(".note.xrt.configuration", 7, note),
    ];
    samples::elf(0x45, 1, 0, &sections)
}

#[test]
fn a_transformed_pdi_does_what_the_plain_one_does() {
    let [plain, transformed] =
        [samples::pdi(), transformed_pdi()].map(|file| Program::from_bytes(file).unwrap());
    assert_eq!(inspect(&transformed)["images"], inspect(&plain)["images"]);
    assert_eq!(transformed.images()[0].code(), plain.images()[0].code());
    assert_eq!(transformed.to_pdi(Description::NPU1).unwrap(), transformed_pdi());

    let pdi = transformed_pdi();
    let short_by = |lost| samples::xclbin_of(samples::KERNEL_XML, &pdi[..pdi.len() - lost]);
    assert_says(Program::from_bytes(short_by(20)).unwrap().inspect(), &["last 20 bytes"]);
    assert_says(refusal(short_by(16)), &["16 bytes are missing"]);
}

#[test]
fn a_dpu_sequence_is_listed_and_not_run() {
    for file in [words(&DPU_SEQUENCE), samples::hex_text(&DPU_SEQUENCE).into()] {
        let image = &inspect(&Program::from_bytes(&file[..]).unwrap())["images"][0];
        let operations = [
            "write (1, 1) 0xa0600 0x2",
            "write shim descriptor (1, 0) [0x23] 0x100 0x0 0x0 0x0 0x0 0x0 0x0 0x0",
            "poll (0, 0) 0x1d220 0x4 0x9",
        ];
        assert_eq!(image["operations"], serde_json::json!(operations));
        assert_says(Instructions::from_bytes(file).unwrap_err(), &["DPU sequence", "not run"]);
    }
}

#[test]
fn words_may_have_commas_and_comments_of_either_kind() {
    let list = TRANSACTION.map(|word| format!("{word:#x}"));
    let lines = list.chunks(3).map(|line| format!("  {}, // 0x1, # more\r\n", line.join(" , ")));
    for text in [format!("// a stream\n{}", String::from_iter(lines)), list.join(",")] {
        assert_eq!(Instructions::from_bytes(text).unwrap().as_bytes(), words(&TRANSACTION));
    }
    assert_says(refusal(list.join(",,")), &["line 1", "not a word"]);
}

#[test]
fn a_full_elf_is_an_empty_partition_and_streams_that_bring_their_pdis() {
    let file = full_elf("_Z4mainPc", 2);
    let program = Program::from_bytes(&file[..]).unwrap();
    let names = Vec::from_iter(program.images().iter().map(|image| image.name()));
    assert_eq!(names, ["partition", "PDI 2", "other:first", "main:second"]);
    let config = program.place(Description::NPU2).unwrap();
    assert_eq!((config.columns, config.steps.len()), (0..4, 0));
    let main = Instructions::from_bytes(file).unwrap();
    assert_eq!(
        (main.as_bytes().len(), main.pdi(2), main.pdi(3)),
        (32, Some(&*samples::pdi()), None)
    );
    assert_eq!(program.images()[2].instructions().unwrap().as_bytes(), words(&TRANSACTION));

    let unclear = Instructions::from_bytes(full_elf("_Z4lastPc", 2)).unwrap_err();
    assert_says(unclear, &["2 instruction streams", "`other:first`, `last:second`"]);
    assert_says(refusal(full_elf("_Z4mainPc", 3)), &["loads PDI 3"]);
}

#[test]
fn an_xclbin_is_as_wide_as_it_says() {
    let stating = |width| {
        let xml = samples::KERNEL_XML.replace("<extended-data", "<extended-data functional='1'");
        let mut file = samples::xclbin(&xml);
        file[0x218 + 32] = width;
        file[0x218 + 9] = 8;
        file
    };
    let open = |width| Program::from_bytes(stating(width)).unwrap();
    let config = open(4).place(Description::NPU1).unwrap();
    let partition = config.partition.unwrap();
    assert_eq!(
        (config.columns, partition.function, partition.operations_per_cycle),
        (1..5, 1, Some(2048))
    );
    assert!(open(4).at_column(Col(2)).place(Description::NPU1).is_err());
    assert_eq!(open(8).images()[0].generation(), Some(Generation::Aie2p));
    assert_says(refusal(stating(9)), &["9 columns wide"]);
}

#[test]
fn a_pdis_code_shows_which_npu_it_is_for() {
    for (chip, other) in
        [(Description::NPU1, Description::NPU2), (Description::NPU2, Description::NPU1)]
    {
        let mut graph = Graph::new();
        let y = graph.fifo::<i32>("y", 1);
        graph.kernel("k", &Code::assembly("st r0, [p0], #4")).writes(y);
        graph.output("y", y);
        let read = Program::from_bytes(graph.build(chip).unwrap().to_pdi(chip).unwrap()).unwrap();
        assert_eq!(read.images()[0].generation(), Some(chip.generation()));
        assert_says(read.place(other).unwrap_err(), &["built for"]);
    }
}

pub(crate) fn archive(object: &[u8]) -> Vec<u8> {
    let header = format!("!<arch>\n{:<48}{:<10}`\n", "scale.o/", object.len());
    [header.as_bytes(), object].concat()
}

#[test]
fn objects_archives_and_an_odd_entry_point_are_listed_and_not_loaded() {
    let source = ".global main\n.extern far\nmain: movxm p0, #far\nret lr";
    let linked = aie_isa::assemble(Generation::Aie2, source).unwrap().to_elf();
    let (mut object, mut entered) = (linked.clone(), linked);
    (object[16], entered[24]) = (1, 0x10);
    let archive = archive(&object);
    assert_says(Module::from_elf("core", &entered[..]).unwrap_err(), &["entry point"]);
    for (file, name, why) in
        [(object, "object", "link"), (archive, "scale.o", "link"), (entered, "core", "0x10")]
    {
        let program = Program::from_bytes(file).unwrap();
        assert_says(program.disassemble().unwrap(), &["AIE2", name, "main:\n", "movxm p0", "far"]);
        let listed = &inspect(&program)["images"][0]["objects"][0];
        assert_eq!((&listed["exports"][0], &listed["imports"][0]), (&"main".into(), &"far".into()));
        assert_says(program.inspect(), &["exports: main", "imports: far"]);
        assert_says(program.place(Description::NPU1).unwrap_err(), &[why]);
    }
}
