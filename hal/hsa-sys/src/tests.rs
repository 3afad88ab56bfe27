//! Holds the bindings to the sizes, offsets and values that a C compiler finds in AMD's headers.

use std::string::String;
use std::vec::Vec;
use std::{eprintln, format};

use crate::*;

pub(crate) struct Layout {
    pub(crate) name: &'static str,
    pub(crate) size: usize,
    pub(crate) align: usize,
    /// The offset, size and name of each.
    pub(crate) fields: &'static [(usize, usize, &'static str)],
}

/// The listing's lines, with single spaces.
fn listing() -> Option<Vec<String>> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/reference/host/hsa-abi.txt");
    let Ok(text) = std::fs::read_to_string(path) else {
        assert!(std::env::var_os("CI").is_none(), "{path} is missing");
        eprintln!("skipped: no listing of the HSA headers at {path}");
        return None;
    };
    Some(text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect())
}

#[test]
fn structures_match_the_headers() {
    let Some(lines) = listing() else { return };
    for Layout { name, size, align, fields } in LAYOUTS {
        let title = format!("struct {name} size {size} align {align}");
        let block = lines.split(String::is_empty).find(|block| block.first() == Some(&title));
        let block = block.unwrap_or_else(|| panic!("no `{title}`"));
        for (offset, size, field) in *fields {
            let line = format!("+{offset} {size} {}", field.trim_start_matches("r#"));
            assert!(block.contains(&line), "{name} has no `{line}`");
        }
    }
}

#[test]
fn constants_match_the_headers() {
    let Some(lines) = listing() else { return };
    for (name, value) in constants::ALL {
        let forms = [format!("{name} {value} {value:#x}"), format!("{name} {value:#x}")];
        assert!(forms.iter().any(|form| lines.contains(form)), "{name} is not {value}");
    }
}

#[test]
fn loading_needs_the_required_functions_and_no_others() {
    extern "C" fn succeed() -> hsa_status_t {
        HSA_STATUS_SUCCESS
    }
    let without = |absent: &core::ffi::CStr| {
        // SAFETY: only `hsa_init` is called, and `succeed` has its signature.
        unsafe { Api::load(|name| if name == absent { core::ptr::null() } else { succeed as _ }) }
    };
    assert_eq!(without(c"hsa_queue_create").unwrap_err().name, "hsa_queue_create");
    let api = without(c"hsa_amd_signal_create_on_agent").unwrap();
    assert!(api.hsa_amd_signal_create_on_agent.is_none() && api.hsa_signal_create.is_some());
    // SAFETY: see above.
    assert_eq!(unsafe { (api.hsa_init)() }, HSA_STATUS_SUCCESS);
}
