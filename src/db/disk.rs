//! How much room the disk under a data directory has left.

use std::path::{Path, PathBuf};

const MIB: u64 = 1 << 20;
/// The reserve is the disk's size divided by this, within the two bounds below.
const RESERVE_DIVISOR: u64 = 8;
const MIN_RESERVE_BYTES: u64 = 6 * MIB;
const MAX_RESERVE_BYTES: u64 = 32 * MIB;
/// With less than this free, a write that has failed would only fail again.
const MIN_USEFUL_BYTES: u64 = MIB / 2;

/// The file system that holds a database.
#[derive(Debug)]
pub(crate) struct Disk {
    path: PathBuf,
    /// The free space that the backend refuses to use.
    spare_bytes: u64,
}

struct Space {
    free_bytes: u64,
    total_bytes: u64,
}

impl Disk {
    pub fn new(path: PathBuf, spare_bytes: u64) -> Self {
        Self { path, spare_bytes }
    }

    /// How much the database may still grow. The rest of the free space is a reserve, in which
    /// deletes and pruning can work.
    pub fn room_to_grow(&self) -> u64 {
        self.space().map_or(u64::MAX, Space::beyond_reserve)
    }

    /// Whether half of the reserve is gone.
    pub fn is_reserve_low(&self) -> bool {
        self.space().is_some_and(|space| space.free_bytes < space.reserve_bytes() / 2)
    }

    /// Whether a small write has a chance.
    pub fn has_any_room(&self) -> bool {
        self.space().is_none_or(|space| space.free_bytes >= MIN_USEFUL_BYTES)
    }

    /// `None` if the system does not tell. Some file systems give a size of 0 for that.
    fn space(&self) -> Option<Space> {
        let Space { free_bytes, total_bytes } = measure(&self.path)?;
        let free_bytes = free_bytes.saturating_sub(self.spare_bytes);
        (total_bytes > 0).then_some(Space { free_bytes, total_bytes })
    }
}

impl Space {
    fn beyond_reserve(self) -> u64 {
        self.free_bytes.saturating_sub(self.reserve_bytes())
    }

    fn reserve_bytes(&self) -> u64 {
        (self.total_bytes / RESERVE_DIVISOR).clamp(MIN_RESERVE_BYTES, MAX_RESERVE_BYTES)
    }
}

#[cfg(unix)]
fn measure(path: &Path) -> Option<Space> {
    let disk = rustix::fs::statvfs(path).ok()?;
    Some(Space {
        free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
        total_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
    })
}

#[cfg(not(unix))]
fn measure(_: &Path) -> Option<Space> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_is_an_eighth_of_the_disk_within_its_bounds() {
        for (total, free, room) in [(16, 10, 4), (16, 1, 0), (128, 20, 4), (32_768, 40, 8)] {
            let space = Space { total_bytes: total * MIB, free_bytes: free * MIB };
            assert_eq!(space.beyond_reserve(), room * MIB, "{free} MiB free of {total}");
        }
    }
}
