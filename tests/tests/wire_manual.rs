//! The tables of `aie_hal::aql::protocol` against the code.

use aie_hal::aql::bram::{self, descriptor};
use aie_hal::aql::command::FIRST_USER_FUNCTION;
use aie_hal::aql::{AgentDispatch, MappedQueue, Ring, Status};
use aie_hal::wait::NoWait;
use aie_virtual::{Activity, Board};

/// The cells of each row of the table with this heading.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let page = include_str!("../../hal/src/aql/protocol.md");
    let rows = page.lines().skip_while(|line| !line.starts_with(heading)).skip(2);
    let cells = |row: &'static str| row.split('|').skip(1).map(str::trim).collect();
    rows.take_while(|line| line.starts_with('|')).map(cells).collect()
}

#[test]
fn the_page_has_each_status_code_with_its_name_and_meaning() {
    let listed: Vec<_> = table("| Code | Name")
        .iter()
        .map(|row| (row[1].trim_matches('`').to_owned(), format!("{} (status {})", row[2], row[0])))
        .collect();
    let named: Vec<_> = (0..Status::FIRST_USER_CODE)
        .map(|code| (format!("{:?}", Status(code)), Status(code).to_string()))
        .filter(|(name, _)| !name.starts_with("Status("))
        .collect();
    assert_eq!(listed, named);
}

#[test]
fn the_page_has_each_function_that_the_firmware_knows_once() {
    let listed: Vec<_> = table("| Function | Operands")
        .iter()
        .filter(|row| !row[2].starts_with("`UNSUPPORTED`"))
        .map(|row| u16::from_str_radix(&row[0].split(' ').next().unwrap()[2..], 16).unwrap())
        .filter(|&function| function < FIRST_USER_FUNCTION)
        .collect();

    let board = Board::new(Default::default()).unwrap();
    let ring = Ring::new(MappedQueue::open(board.bram(), board.dram(), 1).unwrap()).unwrap();
    let failure = bram::descriptor(1) + descriptor::FAILURE;
    let is_known = |&function: &u16| {
        board.bram().store(failure, 0u32).unwrap();
        ring.submit(&[AgentDispatch::new(function, [0; 4]).into()], NoWait).unwrap();
        while board.run() == Activity::Progress {}
        board.bram().load(failure) != Ok(Status::UNSUPPORTED.0)
    };
    let known: Vec<_> = (0..FIRST_USER_FUNCTION).filter(is_known).collect();
    assert_eq!(listed, known);
}
