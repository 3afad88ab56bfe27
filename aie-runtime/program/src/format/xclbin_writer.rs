//! Writing a design as an xclbin, the form in which XRT takes it.

use aie_hal::tile::Description;
use uuid::Uuid;
use zerocopy::IntoBytes;

use super::names;
use super::xclbin::{AIE_PARTITION, METADATA, USER_METADATA};
use crate::{Program, ProgramError, Result};

const MEM_TOPOLOGY: u32 = 6;
const CONNECTIVITY: u32 = 7;
const IP_LAYOUT: u32 = 8;

/// The names and the id that mlir-aie gives its kernel, which existing hosts look for.
const KERNEL: &str = "MLIR_AIE";
const INSTANCE: &str = "MLIRAIE";
const KERNEL_ID: u32 = 0x901;

/// The arguments before the buffers: name, whether it is a buffer, bytes and C type.
const LEADING: [(&str, bool, usize, &str); 3] = [
    ("opcode", false, 8, "uint64_t"),
    ("instr", true, 8, "char *"),
    ("ninstr", false, 4, "uint32_t"),
];
/// Keeps a command within its page.
const MOST_BUFFERS: usize = 255;

/// The banks that XRT chooses a buffer's kind by, each with its size in KiB.
const BANKS: [(&str, u64); 2] = [("HOST", 64 << 10), ("SRAM", 48 << 10)];
const HOST_BANK: u32 = 0;
const STREAM_BANK: u32 = 1;

impl Program {
    /// The program as an xclbin for an NPU of `chip`, for a host that is written for XRT. A job also
    /// needs [`instructions`](Self::instructions) there. Its names are in a section that XRT skips.
    ///
    /// Its one kernel has mlir-aie's name and arguments: `MLIR_AIE(3, stream, words, ...)`, with
    /// `buffers` buffers at the end. The same program always gives the same bytes.
    ///
    /// # Errors
    /// As [`to_pdi`](Self::to_pdi), or [`ProgramError::Mismatch`] for too many buffers.
    pub fn to_xclbin(&self, chip: &'static Description, buffers: usize) -> Result<Vec<u8>> {
        if buffers > MOST_BUFFERS {
            let cause = format!("a kernel has at most {MOST_BUFFERS} buffers, not {buffers}");
            return Err(ProgramError::Mismatch { name: "xclbin".into(), cause });
        }
        let config = self.place(chip)?;
        let width = config.columns.len() as u8;
        // Only a design that is as wide as the array gets a column without shim DMA.
        let spare = chip.columns() - width;
        let starts =
            (0..=spare).filter(|&first| spare == 0 || chip.has_shim_dma(aie_hal::Col(first)));
        let starts: Vec<u16> = starts.map(u16::from).collect();
        Ok(container(&[
            (MEM_TOPOLOGY, topology()),
            (AIE_PARTITION, partition(&config.to_pdi()?, width, &starts)),
            (METADATA, metadata(buffers).into()),
            (IP_LAYOUT, kernels()),
            (CONNECTIVITY, connections(buffers)),
            (USER_METADATA, names::write(&config)),
        ]))
    }
}

/// `len` bytes that are zero except for `fields`, each at its offset.
fn record(len: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fields.iter().for_each(|&(at, field)| bytes[at..at + field.len()].copy_from_slice(field));
    bytes
}

/// Adds `part` at the next multiple of 8 bytes, and returns its offset.
fn append(bytes: &mut Vec<u8>, part: &[u8]) -> u32 {
    let offset = bytes.len().next_multiple_of(8);
    bytes.resize(offset, 0);
    bytes.extend_from_slice(part);
    offset as u32
}

/// XRT tells files apart by their UUIDs, so these follow from the content.
fn uuid(content: &[u8]) -> [u8; 16] {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, content).into_bytes()
}

fn container(sections: &[(u32, Vec<u8>)]) -> Vec<u8> {
    const TABLE: usize = 0x1C8;
    let mut file = vec![0; TABLE + 40 * sections.len()];
    for (n, (kind, content)) in sections.iter().enumerate() {
        let place = [append(&mut file, content).into(), content.len() as u64];
        let name = if *kind == USER_METADATA { names::SECTION } else { "" };
        let entry =
            record(40, &[(0, kind.as_bytes()), (4, name.as_bytes()), (24, place.as_bytes())]);
        file[TABLE + 40 * n..][..40].copy_from_slice(&entry);
    }
    let header = record(
        TABLE,
        &[
            (0, b"xclbin2\0"),
            // No signature and no key.
            (8, &[0xFF; 288]),
            (0x130, (file.len() as u64).as_bytes()),
            // XRT reads this as the version of the packager that wrote the file.
            (0x14A, &[2, 18]),
            (0x1A0, &uuid(&file)),
            (0x1C0, (sections.len() as u32).as_bytes()),
        ],
    );
    file[..TABLE].copy_from_slice(&header);
    file
}

fn topology() -> Vec<u8> {
    const DRAM_IN_USE: &[u8] = &[2, 1];
    let bank = |(tag, size): (&str, u64)| {
        record(40, &[(0, DRAM_IN_USE), (8, [size, 0x400_0000].as_bytes()), (24, tag.as_bytes())])
    };
    [(BANKS.len() as u64).as_bytes(), &BANKS.map(bank).concat()].concat()
}

fn kernels() -> Vec<u8> {
    const PS_KERNEL: u32 = 7;
    const DPU: u32 = 1;
    let (kind, name) = ([PS_KERNEL, KERNEL_ID << 16 | DPU], format!("{KERNEL}:{INSTANCE}"));
    record(88, &[(0, &[1]), (8, kind.as_bytes()), (16, &[0xFF; 8]), (24, name.as_bytes())])
}

fn connections(buffers: usize) -> Vec<u8> {
    let mut words = vec![1 + buffers as u32, 1, 0, STREAM_BANK];
    words.extend((0..buffers).flat_map(|n| [(LEADING.len() + n) as u32, 0, HOST_BANK]));
    words.as_bytes().into()
}

/// A list in it is a count and an offset from the section's start.
fn partition(pdi: &[u8], width: u8, starts: &[u16]) -> Vec<u8> {
    const HEADER: usize = 184;
    const PRIMARY: u8 = 1;
    const OPERATIONS_PER_CYCLE: u32 = 2048;
    let mut section = vec![0; HEADER];
    let mut list = |count: usize, items: &[u8]| [count as u32, append(&mut section, items)];
    let ([_, empty], [_, name]) = (list(1, b"\0"), list(1, b"DPU\0"));
    let starts = list(starts.len(), starts.as_bytes());
    let image = list(pdi.len(), pdi);
    let ids = list(1, u64::from(KERNEL_ID).as_bytes());
    let group = [(0, name.as_bytes()), (4, &[PRIMARY]), (8, &[1]), (16, ids.as_bytes())];
    let groups = list(1, &record(96, &group));
    let pdis = list(1, &record(96, &[(0, &uuid(pdi)), (16, [image, groups].as_bytes())]));
    let header = [
        (4, empty.as_bytes()),
        (8, OPERATIONS_PER_CYCLE.as_bytes()),
        (32, &[width]),
        (40, starts.as_bytes()),
        (120, pdis.as_bytes()),
        (128, empty.as_bytes()),
    ];
    section[..HEADER].copy_from_slice(&record(HEADER, &header));
    section
}

fn metadata(buffers: usize) -> String {
    let leading = LEADING.map(|(name, is_buffer, size, kind)| (name.into(), is_buffer, size, kind));
    let buffers = (0..buffers).map(|n| (format!("bo{n}"), true, 8, "void*"));
    let (mut arguments, mut offset) = (String::new(), 0);
    for (id, (name, is_buffer, size, kind)) in leading.into_iter().chain(buffers).enumerate() {
        let qualifier = u8::from(is_buffer);
        arguments += &format!(
            "<arg name='{name}' addressQualifier='{qualifier}' id='{id}' size='{size:#x}' \
             offset='{offset:#x}' hostOffset='0x0' hostSize='{size:#x}' type='{kind}'/>\n"
        );
        offset += size;
    }
    format!(
        "<?xml version='1.0' encoding='utf-8'?>\n<project><platform><device><core>\n\
         <kernel name='{KERNEL}' language='c' type='dpu'>\n\
         <extended-data dpu_kernel_id='{KERNEL_ID:#x}' functional='0' subtype='1'/>\n\
         {arguments}<instance name='{INSTANCE}'/>\n\
         </kernel>\n</core></device></platform></project>\n"
    )
}
