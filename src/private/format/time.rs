//! Instants, in the only text form that the protocol allows.

use std::{fmt, ops, str::FromStr, time::Duration};

use jiff::{SignedDuration, civil::DateTime};

use crate::{
    private::{Code, Problem},
    record::Timestamp,
};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// An instant of the years 0 to 9999, written as `2026-09-26T01:00:00.000Z` and in no other way.
/// Its arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// The instant so many milliseconds after 1970 began, or the nearest that can be written.
    pub fn from_unix_ms(ms: i64) -> Self {
        Self(ms.clamp(-62_167_219_200_000, 253_402_300_799_999))
    }

    /// Milliseconds since 1970 began.
    pub fn unix_ms(self) -> i64 {
        self.0
    }

    /// Bytes that sort as the instants do.
    pub(in crate::private) fn sortable(self) -> [u8; 8] {
        (self.0 ^ i64::MIN).to_be_bytes()
    }
}

impl From<Timestamp> for Time {
    fn from(time: Timestamp) -> Self {
        Self::from_unix_ms(time.0.try_into().unwrap_or(i64::MAX))
    }
}

fn millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_unix_ms(self.0.saturating_add(millis(span)))
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self::from_unix_ms(self.0.saturating_sub(millis(span)))
    }
}

impl FromStr for Time {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        const FORM: &str = "0000-00-00T00:00:00.000Z";
        let form = text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        let malformed =
            || Code::SchemaViolation.because("expected a time such as 2026-09-26T01:00:00.000Z");
        if form.ne(FORM.bytes()) {
            return Err(malformed());
        }
        // jiff reads a leap second as the second before it, which would give that instant two
        // forms.
        let seconds = &text[17..19];
        if seconds >= "60" {
            return Err(malformed());
        }
        let civil: DateTime = text.trim_end_matches('Z').parse().map_err(|_| malformed())?;
        Ok(Self(civil.duration_since(EPOCH).as_millis() as i64))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}Z", EPOCH.saturating_add(SignedDuration::from_millis(self.0)))
    }
}

super::serde_as_text!(Time);
