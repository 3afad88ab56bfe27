//! A small file of each format, put together from the formats' descriptions.

use std::fmt::Write;

use aie_hal::tile::{Description, Generation};
use aie_program::Module;
use aie_program::graph::{Code, Graph};

pub(crate) fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn put(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

fn with_checksum(mut header: Vec<u32>, len: usize) -> Vec<u8> {
    header.resize(len - 1, 0);
    header.push(!header.iter().fold(0u32, |sum, &word| sum.wrapping_add(word)));
    words(&header)
}

/// A section of [`elf`].
#[derive(Clone, Default)]
pub(crate) struct Section {
    pub(crate) name: String,
    pub(crate) kind: u32,
    pub(crate) flags: u32,
    pub(crate) address: u32,
    pub(crate) link: u32,
    pub(crate) info: u32,
    pub(crate) data: Vec<u8>,
    /// Makes it a segment too, of this size in memory.
    pub(crate) memory: Option<u32>,
}

pub(crate) fn section(name: &str, kind: u32, data: impl Into<Vec<u8>>) -> Section {
    Section { name: name.into(), kind, data: data.into(), ..Section::default() }
}

/// An ELF32 executable whose sections are numbered from 1.
pub(crate) fn elf(os_abi: u8, machine: u16, flags: u32, sections: &[Section]) -> Vec<u8> {
    let mut sections = sections.to_vec();
    sections.push(section(".shstrtab", 3, []));
    let names = sections.iter().fold(String::from("\0"), |names, one| names + &one.name + "\0");
    sections.last_mut().unwrap().data = names.into_bytes();
    let loads = sections.iter().filter(|one| one.memory.is_some()).count();
    let (mut file, mut segments, mut headers) = (vec![0; 52 + 32 * loads], Vec::new(), vec![0; 10]);
    let mut name = 1;
    for one in &sections {
        file.resize(file.len().next_multiple_of(8), 0xEE);
        let (offset, size) = (file.len() as u32, one.data.len() as u32);
        let entry = if matches!(one.kind, 2 | 11) { 16 } else { 0 };
        headers.extend([
            name,
            one.kind,
            one.flags,
            one.address,
            offset,
            size,
            one.link,
            one.info,
            4,
            entry,
        ]);
        if let Some(memory) = one.memory {
            segments.extend([
                1,
                offset,
                one.address,
                one.address,
                size,
                memory,
                if one.flags & 4 != 0 { 5 } else { 6 },
                1,
            ]);
        }
        name += one.name.len() as u32 + 1;
        file.extend(&one.data);
    }
    let count = sections.len() as u32 + 1;
    let header = [
        0x464C_457F,
        0x0001_0101 | u32::from(os_abi) << 24,
        0,
        0,
        2 | u32::from(machine) << 16,
        1,
        0,
        if loads == 0 { 0 } else { 52 },
        file.len() as u32,
        flags,
        52 | 32 << 16,
        loads as u32 | 40 << 16,
        count | (count - 1) << 16,
    ];
    put(&mut file, 0, &words(&header));
    put(&mut file, 52, &words(&segments));
    [file, words(&headers)].concat()
}

/// A symbol table and its names, of which the second must become section `names`.
/// A symbol is its name, value, size, type and binding, and section.
pub(crate) fn symbols(kind: u32, names: u32, list: &[(&str, u32, u32, u8, u16)]) -> [Section; 2] {
    let (mut table, mut text) = (vec![0; 4], String::from("\0"));
    for &(name, value, size, info, index) in list {
        table.extend([text.len() as u32, value, size, u32::from(info) | u32::from(index) << 16]);
        text += name;
        text.push('\0');
    }
    [
        Section { link: names, ..section(".symtab", kind, words(&table)) },
        section(".strtab", 3, text),
    ]
}

pub(crate) fn code() -> Section {
    Section { flags: 6, memory: Some(16), ..section(".text", 1, [0x11; 16]) }
}

pub(crate) fn module(name: &str, source: &str) -> Module {
    Module::assemble(name, Generation::Aie1, source).unwrap()
}

pub(crate) fn core_elf(isa: Generation) -> Vec<u8> {
    aie_isa::assemble(isa, ".global main, gain\nmain: done\n.data\ngain: .word 7").unwrap().to_elf()
}

/// Routes the shim's MM2S 0 back to its S2MM 0, and gives core (0, 2) a program.
pub(crate) fn cdo() -> Vec<u8> {
    let mut body = vec![
        0x0003_0102,
        0x1F000,
        0xC00,
        0x400,
        0x0003_0102,
        0x1F004,
        0x30,
        0x10,
        0x0002_0103,
        0x3F010,
        0x8000_0005,
        0x0002_0103,
        0x3F114,
        0x8000_0000,
        0x0001_0111,
        0,
        0x00FF_0105,
        302,
        0,
        0x22_0000,
    ];
    body.extend(1..=300);
    [with_checksum(vec![4, 0x004F_4443, 0x200, body.len() as u32], 5), words(&body)].concat()
}

pub(crate) fn pdi() -> Vec<u8> {
    let cdo = cdo();
    let len = cdo.len() as u32 / 4;
    [
        words(&[0xDD, 0x1122_3344, 0x5566_7788, 0x99AA_BBCC]),
        with_checksum(vec![0x4_0000, 1, 0x24, 1, 0x34, 0, 0x14CA_8093], 32),
        with_checksum(vec![0x34, 1], 16),
        with_checksum(vec![len, len, len, 0, 0, 0, !0, !0, 0x54, 0x0200_0006, 1], 32),
        cdo,
    ]
    .concat()
}

pub(crate) const KERNEL_XML: &str = r#"<?xml version="1.0"?><project><platform><device><core>
<kernel name="vadd" type="c"><arg name="other" addressQualifier="1" size="8" offset="0"/></kernel>
<kernel name="MLIR_AIE" type="dpu"><extended-data dpu_kernel_id="0x901"/>
<arg name="opcode" addressQualifier="0" id="0" size="0x8" offset="0x00"/>
<arg name="bo0" addressQualifier="1" id="3" size="0x8" offset="0x14"/>
</kernel></core></device></platform></project>"#;

pub(crate) fn xclbin(xml: &str) -> Vec<u8> {
    xclbin_of(xml, &pdi())
}

pub(crate) fn xclbin_of(xml: &str, pdi: &[u8]) -> Vec<u8> {
    let mut partition = vec![0; 384];
    put(&mut partition, 32, &[1]);
    put(&mut partition, 120, &words(&[1, 184]));
    put(&mut partition, 184 + 16, &words(&[pdi.len() as u32, 384, 1, 280]));
    put(&mut partition, 280 + 16, &words(&[1, 376]));
    put(&mut partition, 376, &words(&[0x901]));
    partition.extend(pdi);

    let mut file = vec![0; 0x1C8 + 80];
    put(&mut file, 0, b"xclbin2\0");
    put(&mut file, 0x148, &[3, 0, 2, 19]);
    put(&mut file, 0x1C0, &[2]);
    for (n, (kind, data)) in [(32, partition), (2, xml.into())].into_iter().enumerate() {
        let entry = words(&[kind, 0, 0, 0, 0, 0, file.len() as u32, 0, data.len() as u32]);
        put(&mut file, 0x1C8 + 40 * n, &entry);
        file.extend(data);
    }
    let len = words(&[file.len() as u32]);
    put(&mut file, 0x130, &len);
    file
}

pub(crate) const TRANSACTION: [u32; 14] = [
    0x0603_0100,
    0x0104,
    2,
    56,
    0,
    0,
    0x0201_D214,
    0,
    0xAB,
    24,
    0x80,
    16,
    0x0001_0001,
    0x0001_0100,
];

pub(crate) const LEGACY: [u32; 17] = [
    2,
    0x55FF,
    0x0601_0123,
    0,
    0x40,
    0x100,
    0,
    0,
    0x8000_0000,
    0,
    0,
    0x0200_0000,
    0x0201_0000,
    0x1D204,
    0x8000_0003,
    0x0301_0000,
    0x0001_0100,
];

pub(crate) fn hex_text(values: &[u32]) -> String {
    values.iter().map(|value| format!("{value:08x}\n")).collect()
}

pub(crate) fn control_elf() -> Vec<u8> {
    let [table, names] = symbols(11, 3, &[("3", 0, 0, 0x11, 1)]);
    let relocations = Section { link: 2, ..section(".rela.dyn", 4, words(&[0x20, 1 << 8 | 5, 0])) };
    elf(0x45, 1, 0, &[section(".ctrltext", 1, words(&TRANSACTION)), table, names, relocations])
}

/// The same loop as [`cdo`] on AIE1, and a program for the core of row 1.
pub(crate) fn airbin_sections() -> [(u32, u8, u32, Vec<u32>); 4] {
    [
        (5, 0, 0x1F000, vec![0x400, 0x10]),
        (1, 0, 0x3F014, vec![0x8000_0006]),
        (2, 0, 0x3F118, vec![0x8000_0000]),
        (7, 1, 0x2_0000, vec![0xABCD; 4]),
    ]
}

pub(crate) fn airbin() -> Vec<u8> {
    let sections = airbin_sections().map(|(_, row, offset, data)| Section {
        flags: 2,
        address: 6 << 23 | u32::from(row) << 18 | offset,
        ..section(".any", 1, words(&data))
    });
    elf(3, 225, 0, &sections)
}

/// With `labels` it is the first text form, whose rows follow from the order of the entries.
pub(crate) fn text_airbin(labels: bool) -> Vec<u8> {
    let mut entries = airbin_sections().map(Some).to_vec();
    if labels {
        entries.splice(3..3, [None, None, None]);
    }
    let (mut table, mut data) = (String::new(), String::new());
    for entry in &entries {
        let Some((name, row, offset, values)) = entry else {
            table += &hex_text(&[0, 0, 0, 0, 0, 0, 0, 0xF000]);
            continue;
        };
        let name = if labels { *name } else { u32::from(*row) << 8 | name };
        let at = 32 + usize::from(labels) + 72 * entries.len() + data.len();
        table += &hex_text(&[name, 1, 0, *offset, 0, at as u32, 0, 4 * values.len() as u32]);
        write!(data, "{}{}", if labels { "SS Mstr:\n" } else { "" }, hex_text(values)).unwrap();
    }
    format!(
        "\x7fAIR\x02\x02\x01\0\0\0\0\0\0\0\0\0010101{:02x}00000020\n{table}{data}",
        entries.len()
    )
    .into_bytes()
}

/// An OffloadBinary with one entry.
pub(crate) fn offload(version: u32, kind: u32, strings: &[(&str, &str)], image: &[u8]) -> Vec<u8> {
    let record = if version == 1 { 16 } else { 24 };
    let (mut map, mut text) = (Vec::new(), Vec::new());
    let text_at = 72 + record * strings.len();
    for (key, value) in strings {
        let key_at = (text_at + text.len()) as u32;
        text.extend(key.bytes().chain([0]).chain(value.bytes()).chain([if version == 1 {
            0
        } else {
            b'!'
        }]));
        map.extend(
            &[key_at, 0, key_at + key.len() as u32 + 1, 0, value.len() as u32, 0][..record / 4],
        );
    }
    text.resize(text.len().next_multiple_of(8), 0);
    let image_at = (text_at + text.len()) as u32;
    let size = (image_at + image.len() as u32).next_multiple_of(8);
    let head = [
        0xAD10_FF10,
        version,
        size,
        0,
        32,
        0,
        if version == 1 { 40 } else { 1 },
        0,
        kind,
        0,
        72,
        0,
        strings.len() as u32,
        0,
        image_at,
        0,
        image.len() as u32,
        0,
    ];
    let mut file = [words(&head), words(&map), text, image.to_vec()].concat();
    file.resize(size as usize, 0);
    file
}

/// An ELF with offload notes, each a type and its content, and sections named by their suffix.
pub(crate) fn noted(notes: &[(u32, &str)], images: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (kind, content) in notes {
        bytes.extend(
            [
                &words(&[19, content.len() as u32, *kind])[..],
                b"INTELONEOMPOFFLOAD\0\0",
                content.as_bytes(),
            ]
            .concat(),
        );
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    let mut sections = vec![section(".note.inteloneompoffload", 7, bytes)];
    sections.extend(images.iter().map(|(suffix, image)| {
        section(&format!("__openmp_offload_spirv_{suffix}"), 1, image.clone())
    }));
    elf(0, 62, 0, &sections)
}

pub(crate) fn spirv() -> Vec<u8> {
    words(&[0x0723_0203, 0x0001_0000, 0, 1, 0])
}

/// One good file of every format, by the name of the fuzz target that starts from it.
pub(crate) fn all() -> Vec<(&'static str, Vec<u8>)> {
    let bundle =
        [offload(1, 6, &[("arch", "gpu")], &spirv()), offload(2, 1, &[("arch", "aie2")], &pdi())]
            .concat();
    let notes = [(1, "1.0"), (2, "2"), (3, "0\x001\0-O2\0"), (3, "1\x000\0\0-g")];
    let saved = crate::saving::pipeline().build().unwrap().to_airbin().unwrap();
    let importer = aie_isa::assemble(Generation::Aie1, ".extern gain\nmov.u20 p0, #gain\ndone")
        .unwrap()
        .to_elf();
    let source =
        ".global f\n.extern memset\nf: movxm p0, #table\nj #memset\n.data\ntable: .word 7, f";
    let object = aie_isa::assemble_relocatable(Generation::Aie2, source).unwrap().to_elf();
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 4), graph.fifo::<i32>("y", 4));
    let gain = graph.parameter("gain", &[3]);
    graph.kernel("k", &Code::assembly("nop")).reads(x).writes(y).takes(gain);
    graph.output("y", y);
    vec![
        ("archive", crate::npu_files::archive(&object)),
        ("object", object),
        ("saved_npu", graph.build(Description::NPU1).unwrap().to_bytes().unwrap()),
        ("core_elf", core_elf(Generation::Aie1)),
        ("core_elf", importer),
        ("core_elf", crate::linking::with_stack(Some(0x38400), 200)),
        ("airbin", airbin()),
        ("airbin", saved),
        ("text_airbin", text_airbin(true)),
        ("text_airbin", text_airbin(false)),
        ("cdo", cdo()),
        ("pdi", pdi()),
        ("xclbin", xclbin(KERNEL_XML)),
        ("stream", words(&TRANSACTION)),
        ("stream", words(&LEGACY)),
        ("hex_text", hex_text(&TRANSACTION).into()),
        ("control_elf", control_elf()),
        ("control_elf", crate::npu_files::full_elf("_Z4mainPc", 2)),
        ("pdi", crate::npu_files::transformed_pdi()),
        ("stream", words(&crate::npu_files::DPU_SEQUENCE)),
        ("offload_elf", elf(0, 62, 0, &[section(".llvm.offloading", 0x6FFF_4C0B, bundle.clone())])),
        ("offload_elf", noted(&notes, &[("0", spirv()), ("1", core_elf(Generation::Aie1))])),
        ("offload_binary", bundle),
    ]
}
