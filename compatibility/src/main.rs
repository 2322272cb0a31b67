//! Prints the promises of an interface, one to a line. A later version is compatible if it prints
//! every line that the release did; `compatibility/check` compares them.
//!
//! Usage: `vkbuf-compatibility FILE`, where the file is rustdoc's JSON or cbindgen's header.

mod c;
mod rust;

use std::collections::BTreeSet;
use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: vkbuf-compatibility FILE.json|FILE.h")?;
    let text = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
    let promises =
        if path.ends_with(".h") { c::promises(&text) } else { rust::promises(&path, &text)? };
    BTreeSet::from_iter(promises).iter().for_each(|line| println!("{line}"));
    Ok(())
}
