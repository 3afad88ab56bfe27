//! Many register writes as one transaction stream.

use aie_hal::Col;
use aie_hal::tile::{Array, Description};
use aie_hal::txn::{Recorder, Target, Transaction, Version};

use super::Backend;
use crate::error::{Error, Result};
use crate::sync::Limit;

fn whole_array(chip: &Description) -> Target {
    Target::of(chip).with_columns(chip.columns())
}

fn recorder_for(chip: &Description) -> Recorder<Vec<u8>> {
    Recorder::new(Vec::new(), Version::Compact, whole_array(chip))
}

/// Records the tile calls that `build` makes, and then carries them out.
pub(crate) fn configure<T>(
    backend: &dyn Backend,
    limit: Limit,
    build: impl FnOnce(&Array<&'static Description, Recorder<Vec<u8>>>) -> Result<T>,
) -> Result<T> {
    let chip = backend.info().chip;
    let array = Array::new(chip, recorder_for(chip));
    let built = build(&array)?;
    backend.run_transaction(&array.into_bus().finish()?, Col(0), limit)?;
    Ok(built)
}

/// Checks all of `stream`, and that it fits `chip` with its first column at `column`.
pub(super) fn check_fit(stream: &[u8], chip: &Description, column: Col) -> Result<()> {
    let transaction = Transaction::open(stream)?;
    let target = transaction.header().target;
    let columns = u16::from(column.0) + u16::from(target.columns);
    if !target.family.is_for(chip) || target.rows > chip.rows() || columns > chip.columns().into() {
        return Err(Error::Invalid(format!(
            "a stream for {} columns and {} rows of {:?} does not fit {chip} at column {column}",
            target.columns, target.rows, target.family
        )));
    }
    Ok(transaction.check(column)?)
}
