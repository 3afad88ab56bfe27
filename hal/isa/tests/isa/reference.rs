//! The manual's instruction pages are what the tables give.

use std::path::Path;

use aie_isa::{Generation, reference};

#[test]
fn the_pages_are_up_to_date() {
    for generation in Generation::ALL {
        let name = format!("../../docs/isa/{generation}.md").to_lowercase();
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&name);
        if std::env::var_os("AIE_WRITE_DOCS").is_some() {
            std::fs::write(&path, reference(generation)).unwrap();
        }
        let is_current = std::fs::read_to_string(&path).unwrap() == reference(generation);
        assert!(
            is_current,
            "{name} is stale; run `AIE_WRITE_DOCS=1 cargo test -p aie-isa reference`"
        );
    }
}
