//! The ELF writer, read back by the `elf` crate, and relocations.

use aie_isa::{Generation, Object, RelocateError, assemble, decode};
use elf::ElfBytes;
use elf::abi::{STB_GLOBAL, STB_LOCAL};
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
        ("table", 0, 0, STB_GLOBAL, 0),
        ("main", 0, module.code().len() as u64, STB_GLOBAL, 1),
        ("result", 0x38004, 12, STB_GLOBAL, 3),
    ];
    assert_eq!(Vec::from_iter(symbols), expected);
}

#[test]
fn relocations_put_imports_in_place() {
    let object = Object::from_elf(&assemble(Generation::Aie1, SOURCE).unwrap().to_elf()).unwrap();
    let mut patched = Vec::new();
    for section in object.sections() {
        let mut contents = section.bytes.clone();
        for relocation in &section.relocations {
            assert_eq!(object.symbols()[relocation.symbol].name, "table");
            let apply =
                |place: &mut [u8], value| relocation.kind.apply(Generation::Aie1, place, value);
            let place = &mut contents[relocation.offset as usize..];
            let before = place.to_vec();
            let error = apply(place, 1 << 32).unwrap_err();
            assert!(matches!(error, RelocateError::OutOfRange { .. }) && place == before);
            assert!(apply(&mut place[..2], 0).is_err());
            apply(place, 0x30000 + i64::from(relocation.addend)).unwrap();
        }
        patched.push(contents);
    }
    let text = decode(Generation::Aie1, &patched[0]).unwrap().to_string();
    assert_eq!(text, format!("add r1, r1, #1; mov.u20 p0, #{}", 0x30008));
    assert_eq!(patched[1], 0x2FFFC_u32.to_le_bytes());
}

#[test]
fn a_file_reads_back_as_the_object_that_wrote_it() {
    let object = assemble(Generation::Aie1, &format!("{SOURCE}.rodata\nk: .word 3")).unwrap();
    let read = Object::from_elf(&object.to_elf()).unwrap();
    let sorted = |object: &Object| {
        let mut symbols = object.symbols().to_vec();
        symbols.sort_by(|a, b| a.name.cmp(&b.name));
        symbols
    };
    assert_eq!(sorted(&read), sorted(&object));
    assert_eq!(read.to_elf(), object.to_elf());
}

/// A `.o` file as compilers write them, by the `object` crate's own layout: `f` jumps to `g`.
fn compiled() -> Vec<u8> {
    use object::write::{Relocation, Symbol, SymbolSection};
    let (format, endian) = (object::BinaryFormat::Elf, object::Endianness::Little);
    // The x32 ABI has 32-bit headers and addends. Only its machine number differs.
    let mut file = object::write::Object::new(format, object::Architecture::X86_64_X32, endian);
    let mut function = |name: &str, source| {
        let section = file.add_section(vec![], b".text".into(), object::SectionKind::Text);
        let code = assemble(Generation::Aie2, source).unwrap().code().to_vec();
        let size = code.len() as u64;
        file.set_section_data(section, code, 16);
        let symbol = file.add_symbol(Symbol {
            name: name.into(),
            value: 0,
            size,
            kind: object::SymbolKind::Text,
            scope: object::SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Section(section),
            flags: object::SymbolFlags::None,
        });
        (section, symbol)
    };
    let ((f, _), (_, symbol)) = (function("f", "j #0"), function("g", "done"));
    let flags = object::RelocationFlags::Elf { r_type: object::elf::RelocationType(1) };
    file.add_relocation(f, Relocation { offset: 0, symbol, addend: 0, flags }).unwrap();
    let mut bytes = file.write().unwrap();
    bytes[18..20].copy_from_slice(&264_u16.to_le_bytes());
    bytes[36] = 2;
    bytes
}

#[test]
fn an_object_file_lists_each_section_with_what_it_waits_for() {
    let object = Object::from_elf(&compiled()).unwrap();
    assert_eq!((object.generation(), object.is_placed()), (Some(Generation::Aie2), false));
    let listings = object.listings(Generation::Aie2);
    let [f, g] = [0, 1].map(|index| listings[index].1.to_string());
    assert!(f.starts_with("f:\n") && f.contains("j #0  // g\n"), "{f}");
    assert!(g.starts_with("g:\n") && g.ends_with("done\n"), "{g}");
    assert_eq!(Object::from_elf(&object.to_elf()).unwrap(), object);
}

#[test]
fn an_archive_gives_its_members_or_names_the_bad_one() {
    let member = |name: &str, bytes: &[u8]| {
        let header =
            format!("{name:16}{:12}{:6}{:6}{:8}{:<10}`\n", "0", "0", "0", "644", bytes.len());
        [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
    };
    let good = [b"!<arch>\n".to_vec(), member("a.o/", &compiled())].concat();
    let members = Object::read_archive(&good).unwrap();
    assert_eq!(members, [("a.o".to_owned(), Object::from_elf(&compiled()).unwrap())]);
    let error =
        Object::read_archive(&[&good[..], &member("notes/", b"hello")].concat()).unwrap_err();
    assert_eq!(error.offset, good.len() as u64 + 60);
    assert!(error.cause.starts_with("member `notes`: not a"), "{error}");
}

#[test]
fn a_damaged_file_is_an_error_or_an_object_that_can_be_listed_and_written() {
    for file in [compiled(), assemble(Generation::Aie1, SOURCE).unwrap().to_elf()] {
        for at in 0..file.len() {
            assert!(Object::from_elf(&file[..at]).is_err(), "{at}");
            for byte in [0, 1, 0x7F, 0xFF] {
                let mut file = file.clone();
                file[at] = byte;
                let Ok(object) = Object::from_elf(&file) else { continue };
                for (_, listing) in object.listings(Generation::Aie2) {
                    assert!(!listing.to_string().contains('\x01'));
                }
                assert!(Object::recognise(&object.to_elf()));
            }
        }
    }
}
