//! Writing records as JSON Lines.

use std::io::{self, BufWriter, Write};

use crate::record::Record;

/// Writes a line for each record, up to the first error, and returns their number.
pub fn write<E: From<io::Error>>(
    records: impl Iterator<Item = Result<Record, E>>,
    output: impl Write,
) -> Result<u64, E> {
    let mut output = BufWriter::new(output);
    let mut count = 0;
    for record in records {
        serde_json::to_writer(&mut output, &record?).map_err(io::Error::from)?;
        output.write_all(b"\n")?;
        count += 1;
    }
    output.flush()?;
    Ok(count)
}
