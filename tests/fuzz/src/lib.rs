//! What the fuzz targets share.

use std::fmt::Display;
use std::path::PathBuf;

use aie_hal::tile::Description;
use aie_runtime::graph::{Code, Graph, Signature};
use aie_runtime::program::{Instructions, Library, Program, ProgramError};

/// `input` with each of `marks` laid over it at its offset, so that the fuzzer's time goes to one
/// parser.
pub fn marked(input: &[u8], marks: &[(usize, &[u8])]) -> Vec<u8> {
    let mut file = input.to_vec();
    for &(offset, mark) in marks {
        file.resize(file.len().max(offset + mark.len()), 0);
        file[offset..][..mark.len()].copy_from_slice(mark);
    }
    file
}

/// Reads the [`marked`] input, and then does everything that can be done without a device.
pub fn exercise(input: &[u8], marks: &[(usize, &[u8])]) {
    let file = marked(input, marks);
    let _ = Instructions::from_bytes(&file[..]);
    let program = match Program::from_bytes(file) {
        Ok(program) => program,
        Err(error) => {
            return assert!(matches!(error, ProgramError::InvalidBinary { .. }), "{error}");
        }
    };
    let inspection = program.inspect();
    assert_printable(inspection);
    let _ = (inspection.to_json(), inspection.to_svg(), program.image_for(Description::NPU1));
    let _ = program.disassemble();
    if let Ok(saved) = program.to_airbin() {
        Program::from_bytes(saved).expect("a saved program opens");
    }
}

/// As [`exercise`], and also links the file's function `f` into a graph.
pub fn link(input: &[u8], marks: &[(usize, &[u8])]) {
    exercise(input, marks);
    let Ok(library) = Library::from_bytes("fuzz", marked(input, marks)) else { return };
    let code = Code::function(&library, "f", Signature::new().input::<i32>(4).output::<i32>(4));
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 4), graph.fifo::<i32>("y", 4));
    graph.kernel("k", &code).reads(x).writes(y);
    graph.output("y", y);
    for chip in [Description::XCVC1902, Description::NPU1, Description::NPU2] {
        graph.build(chip).err().into_iter().for_each(assert_printable);
    }
}

/// No file may send control characters to the user's terminal.
pub fn assert_printable(text: impl Display) {
    let text = text.to_string();
    assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
}

/// A file of this process's own with `content`, for the parsers that take a path.
pub fn scratch_file(name: &str, content: &[u8]) -> PathBuf {
    let path = std::env::temp_dir().join(format!("aie-fuzz-{}-{name}", std::process::id()));
    std::fs::write(&path, content).expect("the temporary folder takes a file");
    path
}
