//! Device names, image formats, shapes, and the values of `aie run`'s options.

#![no_main]

#[path = "../../../../aie-runtime/cli/src/forms.rs"]
mod forms;

use std::sync::LazyLock;

use aie_hal::image::Format;
use aie_hal::tile::Description;
use aie_runtime::fuzzing::device_name;
use aie_runtime::program::{Module, ProgramError};
use aie_runtime::{Bytes, Col, Program, Row, Shape, TileId};

/// Variables of several types, and one of none.
static PROGRAM: LazyLock<Program> = LazyLock::new(|| program().expect("the program builds"));

fn program() -> Result<Program, ProgramError> {
    let (chip, tile) = (Description::XCVC1902, TileId::new(Col(2), Row(1)));
    let module = Module::assemble("m", chip.generation(), "done\n.data\n.global n\nn: .word 1, 2")?;
    let mut builder = Program::builder(chip);
    builder.module(tile, &module)?.buffer::<i8>("b", tile, Bytes(0x4000), 3)?;
    builder.buffer::<u64>("u", tile, Bytes(0x5000), 2)?;
    builder.buffer::<f32>("f", tile, Bytes(0x6000), 2)?;
    builder.build()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(full) = device_name(text) {
        assert_eq!(device_name(&full).expect("a full name parses"), full);
    }
    if let Ok(shape) = text.parse::<Shape>() {
        assert_eq!(shape.to_string().parse::<Shape>().expect("a printed shape parses"), shape);
    }
    if let Ok(format) = text.parse::<Format>() {
        assert_eq!(format.to_string().parse().ok(), Some(format));
    }
    let outputs = [(forms::output(text), true)];
    let inputs = [forms::input(text), forms::in_out(text)].map(|parsed| (parsed, false));
    for (parsed, is_output) in inputs.into_iter().chain(outputs) {
        let Ok(forms::File { path, shape, port }) = parsed else { continue };
        assert!(text.starts_with(&*path.to_string_lossy()) && (shape.is_some() || !is_output));
        assert!(port.is_none_or(|port| text.ends_with(&format!("@{port}"))));
    }
    let _ = (forms::number(text), forms::seconds(text), forms::hide_sign(text.into()));
    assert!(forms::words(text).map_or(true, |forms::Words(words)| !words.is_empty()));
    if let Ok((name, numbers)) = forms::setting(text)
        && let Err(error) = PROGRAM.with_setting(&name, &numbers)
    {
        aie_fuzz::assert_printable(error);
    }
});
