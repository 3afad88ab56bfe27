//! The ELF writer, read back by the `elf` crate, and relocations.

use aie_isa::{Generation, RelocateError, Relocation, assemble, decode};
use elf::ElfBytes;
use elf::abi::{SHT_RELA, STB_GLOBAL, STB_LOCAL};
use elf::endian::LittleEndian;

const SOURCE: &str = "
    .global main, result
    .extern table
    main:   add r1, r1, #1; mov.u20 p0, #table + 8
    inner:  done
    .data
    pointer: .word table - 4
    .bss
    result: .zero 12
    .align 32
";

#[test]
fn the_file_has_segments_and_symbols() {
    let module = assemble(Generation::Aie1, SOURCE).unwrap();
    let bytes = module.to_elf();
    let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes).unwrap();
    assert_eq!((file.ehdr.e_machine, file.ehdr.e_flags), (264, 1));

    let segments = Vec::from_iter(file.segments().unwrap());
    assert_eq!(file.segment_data(&segments[0]).unwrap(), module.code());
    let data = segments[1..].iter().map(|s| (s.p_vaddr, s.p_filesz, s.p_memsz));
    assert_eq!(Vec::from_iter(data), [(0x38000, 4, 4), (0x38004, 0, 28)]);

    let (symbols, names) = file.symbol_table().unwrap().unwrap();
    let symbols = symbols.iter().skip(1).map(|s| {
        (names.get(s.st_name as usize).unwrap(), s.st_value, s.st_size, s.st_bind(), s.st_shndx)
    });
    let expected = [
        ("inner", 16, 0, STB_LOCAL, 1),
        ("pointer", 0x38000, 4, STB_LOCAL, 2),
        ("main", 0, module.code().len() as u64, STB_GLOBAL, 1),
        ("result", 0x38004, 12, STB_GLOBAL, 3),
        ("table", 0, 0, STB_GLOBAL, 0),
    ];
    assert_eq!(Vec::from_iter(symbols), expected);
}

#[test]
fn relocations_put_imports_in_place() {
    let bytes = assemble(Generation::Aie1, SOURCE).unwrap().to_elf();
    let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes).unwrap();
    let headers = file.section_headers().unwrap();
    let mut patched = Vec::new();
    for header in headers.iter().filter(|header| header.sh_type == SHT_RELA) {
        let target = headers.get(header.sh_info as usize).unwrap();
        let mut contents = file.section_data(&target).unwrap().0.to_vec();
        for entry in file.section_data_as_relas(&header).unwrap() {
            assert_eq!(entry.r_sym, 5);
            let relocation = Relocation::from_elf_type(entry.r_type).unwrap();
            let place = &mut contents[(entry.r_offset - target.sh_addr) as usize..];
            let before = place.to_vec();
            let error = relocation.apply(Generation::Aie1, place, 1 << 32).unwrap_err();
            assert!(matches!(error, RelocateError::OutOfRange { .. }) && place == before);
            assert!(relocation.apply(Generation::Aie1, &mut place[..2], 0).is_err());
            relocation.apply(Generation::Aie1, place, 0x30000 + entry.r_addend).unwrap();
        }
        patched.push(contents);
    }
    let text = decode(Generation::Aie1, &patched[0]).unwrap().to_string();
    assert_eq!(text, format!("add r1, r1, #1; mov.u20 p0, #{}", 0x30008));
    assert_eq!(patched[1], 0x2FFFC_u32.to_le_bytes());
    assert_eq!(Relocation::from_elf_type(5), None);
}
