//! Builds the design that the image embeds.

#[cfg(not(feature = "image"))]
fn main() {}

#[cfg(feature = "image")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::path::PathBuf;
    use std::{env, fs};

    use aie_hal::tile::Description;
    use aie_program::graph::{Code, Graph};

    /// One firing: `p0` and `p1` point at the two objects, and `r0` counts their words.
    const SQUARE: &str = "
        mov lc, r0
        .loop
        lda r4, [p0], #4
        mul r4, r4, r4
        st r4, [p1], #4
        .endloop
    ";

    let (mut graph, chip) = (Graph::new(), Description::XCVE2802);
    let (numbers, squares) =
        (graph.input::<u32>("numbers", 100), graph.fifo::<u32>("squares", 100));
    graph.kernel("square", &Code::assembly(SQUARE)).reads(numbers).writes(squares);
    graph.output("squares", squares);
    let program = graph.build(chip)?;

    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo gave no OUT_DIR")?);
    fs::write(out.join("design.bin"), program.to_transaction(chip)?)?;
    let ports = program.image_for(chip)?.ports().iter().map(|port| {
        let (name, col, id) = (port.name().to_uppercase(), port.col(), port.channel());
        let (direction, index) = (id.direction, id.index);
        format!(
            "const {name}: Channel = Channel::shim({col:?}, Direction::{direction:?}, {index});\n"
        )
    });
    fs::write(out.join("ports.rs"), String::from_iter(ports))?;

    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Tversal.x");
    println!("cargo::rustc-link-arg-bins=--build-id=fast");
    Ok(())
}
