//! AMD's 48-core weather stencil, against the data flow that was read from its registers.

use aie_runtime::{Bytes, Col, Device, Program, Row, ShimPort, TileId};
use aie_tests::{corpus, shared, words};
use serde_json::Value;

use crate::LONG;

const ROW_WORDS: usize = 256;

#[test]
fn rows_reach_every_listed_buffer_at_columns_2_and_10() {
    let (Some(flow), Some(design)) =
        (shared("reference/isa/sparta-dataflow.json"), corpus("aie1_sparta/design.elf"))
    else {
        return;
    };
    let flow: Value = serde_json::from_slice(&std::fs::read(flow).unwrap()).unwrap();
    let (program, inputs) = (Program::open(design).unwrap(), flow["shim_mm2s"].as_array().unwrap());
    let number = |value: &Value, name: &str| value[name].as_u64().unwrap();
    let list = |value: &Value, name: &str| value[name].as_array().unwrap().clone();
    assert_eq!(inputs.len(), 4);

    for (name, first) in
        [("virtual:vck5000", 2), ("virtual:vck5000", 10), ("virtual:vck5000,stock", 10)]
    {
        let device = Device::open(name).unwrap();
        let design = device.load(&program.at_column(Col(first))).unwrap();
        let col = |stored: u64| Col(stored as u8 + first - 2);
        let mut checked = 0;
        for (seed, input) in inputs.iter().enumerate() {
            // As many rows as every tile can take without its core freeing a buffer.
            let destinations = list(input, "destinations");
            let rows = destinations.iter().map(|tile| list(tile, "bds").len()).min().unwrap();
            let data = words(seed as u64 + u64::from(first), rows * ROW_WORDS);
            let port = ShimPort::new(col(number(input, "shim_col")), number(input, "mm2s") as u8);
            design
                .submit(device.pool().copy_from(&data).unwrap().to(port))
                .unwrap()
                .wait(LONG)
                .unwrap();

            for tile in destinations {
                let (id, array) = (
                    TileId::new(col(number(&tile, "col")), Row(number(&tile, "row") as u8)),
                    device.array(),
                );
                for (buffer, row) in list(&tile, "bds").iter().zip(data.chunks(ROW_WORDS)) {
                    let mut seen = [0; ROW_WORDS];
                    let memory = array.tile(id).unwrap().data_memory().unwrap();
                    memory.read_words(Bytes(number(buffer, "address")), &mut seen).unwrap();
                    assert!(seen == row, "descriptor {} of tile {id}", buffer["bd"]);
                    checked += 1;
                }
            }
        }
        assert!(checked >= 4 * 8 * 4, "{checked}");
    }
}
