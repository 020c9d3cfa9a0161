//! Sums of money, which never pass through floating point.

use std::{fmt, str::FromStr};

use bigdecimal::{BigDecimal, ToPrimitive, Zero};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::record::ParseError;

/// The most digits on either side of the point, once any exponent is written out.
const MAX_DIGITS: i64 = 128;
const MAX_TEXT_BYTES: usize = 512;

/// An exact decimal that is not negative, with up to 128 digits on either side of the point.
///
/// It is serialised as a string. An integer is read too, but not a float, which may have been
/// rounded already.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(BigDecimal);

impl Amount {
    const EXPECTED: ParseError =
        ParseError("an amount such as 10 or 0.25, with at most 128 digits on either side");

    /// Whether the amount is zero.
    pub fn is_zero(&self) -> bool {
        self.0.is_zero()
    }

    /// How many whole times `price` fits, at most `u64::MAX`, or `None` if the price is zero.
    pub(crate) fn buys(&self, price: &Self) -> Option<u64> {
        // `BigDecimal` rounds when it divides, so both are scaled to integers first.
        let scale = self.0.fractional_digit_count().max(price.0.fractional_digit_count());
        let units = |amount: &Self| amount.0.with_scale(scale).into_bigint_and_scale().0;
        Some(units(self).checked_div(&units(price))?.to_u64().unwrap_or(u64::MAX))
    }
}

impl From<u64> for Amount {
    fn from(whole: u64) -> Self {
        Self(whole.into())
    }
}

impl FromStr for Amount {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        // `BigDecimal` alone would take signs and underscores among the digits.
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let is_decimal = digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if text.len() > MAX_TEXT_BYTES || !is_decimal || exponent.parse::<i16>().is_err() {
            return Err(Self::EXPECTED);
        }
        let value = text.parse::<BigDecimal>().map_err(|_| Self::EXPECTED)?.normalized();
        let after_point = value.fractional_digit_count();
        let before_point = value.digits() as i64 - after_point;
        if before_point > MAX_DIGITS || after_point > MAX_DIGITS {
            return Err(Self::EXPECTED);
        }
        Ok(Self(value))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_plain_string())
    }
}

impl fmt::Debug for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

struct AmountVisitor;

impl de::Visitor<'_> for AmountVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an amount in quotes, such as \"0.25\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> Result<Amount, E> {
        Ok(whole.into())
    }

    fn visit_i64<E: de::Error>(self, whole: i64) -> Result<Amount, E> {
        self.visit_str(&whole.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str) -> Amount {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_number_are_equal() {
        for text in ["250", " 250.00\n", "0250.", "2.5e2", "25E+1", "2500e-1"] {
            assert_eq!(amount(text), Amount::from(250), "{text}");
            assert_eq!(amount(text).to_string(), "250");
        }
    }

    #[test]
    fn other_text_and_huge_numbers_are_refused() {
        let long = "0".repeat(MAX_TEXT_BYTES + 1);
        let malformed = ["", ".", "-1", "+1", "1_0", "1,5", "1.-5", "1.2.3", "1e", "e1", "NaN"];
        let huge = ["1e999999999", "1e-999999999", "1e128", "1e-129", &long];
        for text in malformed.into_iter().chain(huge) {
            assert!(text.parse::<Amount>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_widest_amount_reads_back() {
        let widest = format!("{0}.{0}", "9".repeat(128));
        assert_eq!(amount(&widest).to_string(), widest);
    }

    #[test]
    fn division_rounds_down_and_saturates() {
        let almost_three = format!("2.{}", "9".repeat(128));
        assert_eq!(amount("0.3").buys(&amount("0.1")), Some(3));
        assert_eq!(amount(&almost_three).buys(&amount("1")), Some(2));
        assert_eq!(amount("1000").buys(&amount("300")), Some(3));
        assert_eq!(amount("1e127").buys(&amount("1e-128")), Some(u64::MAX));
        assert_eq!(amount("1").buys(&amount("0.0")), None);
    }

    #[test]
    fn serde_takes_strings_and_integers_but_no_floats() {
        let read = |json| serde_json::from_str::<Amount>(json).ok();
        assert_eq!(read("\"0.10\""), Some(amount("0.1")));
        assert_eq!(read("7"), Some(amount("7")));
        assert_eq!((read("0.1"), read("-7")), (None, None));
        assert_eq!(serde_json::to_string(&amount("1e-9")).unwrap(), "\"0.000000001\"");
    }
}
