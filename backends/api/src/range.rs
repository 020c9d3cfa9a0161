use std::ops::Bound;

/// The order of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Smallest key first.
    Forward,
    /// Greatest key first.
    Backward,
}

/// The keys from a start, included, to an end, excluded. The start is never past the end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyRange {
    start: Vec<u8>,
    end: Option<Vec<u8>>,
}

impl KeyRange {
    /// Every key.
    pub fn all() -> Self {
        Self::default()
    }

    /// The keys that begin with `prefix`.
    pub fn prefix(prefix: &[u8]) -> Self {
        // The end is the prefix with its last byte below 0xFF raised by one, and cut off there.
        // A prefix without such a byte has no key above its range.
        let end = prefix.iter().rposition(|&byte| byte < 0xff).map(|last| {
            let mut end = prefix[..=last].to_vec();
            end[last] += 1;
            end
        });
        Self { start: prefix.to_vec(), end }
    }

    /// Narrows the range to `key` and the keys above it.
    #[must_use]
    pub fn from(mut self, key: &[u8]) -> Self {
        let key = self.end.as_deref().map_or(key, |end| key.min(end));
        if key > &self.start[..] {
            self.start = key.to_vec();
        }
        self
    }

    /// Narrows the range to the keys above `key`.
    #[must_use]
    pub fn after(self, key: &[u8]) -> Self {
        self.from(&successor(key))
    }

    /// Narrows the range to the keys below `key`.
    #[must_use]
    pub fn before(mut self, key: &[u8]) -> Self {
        let key = key.max(&self.start[..]);
        if self.end.as_deref().is_none_or(|end| key < end) {
            self.end = Some(key.to_vec());
        }
        self
    }

    /// Narrows the range to `key` and the keys below it.
    #[must_use]
    pub fn through(self, key: &[u8]) -> Self {
        self.before(&successor(key))
    }

    /// Whether no key lies in the range.
    pub fn is_empty(&self) -> bool {
        self.end.as_ref() == Some(&self.start)
    }

    /// The range in the form that ordered maps take.
    pub fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        let end = self.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        (Bound::Included(&self.start), end)
    }
}

/// The smallest key above `key`.
fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
