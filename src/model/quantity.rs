//! Kubernetes' resource quantities, such as `500m` and `2Gi`.

use std::fmt;
use std::str::FromStr;

/// Kubernetes caps a quantity at the largest int64.
const MAX_MILLIS: i128 = i64::MAX as i128 * 1000;
const MAX_TEXT_BYTES: usize = 128;

/// A resource amount in thousandths, rounded up as the API server rounds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

impl Quantity {
    pub fn millis(self) -> i128 {
        self.0
    }

    pub fn from_millis(millis: i128) -> Self {
        Self(millis)
    }

    pub fn units(count: i64) -> Self {
        Self(i128::from(count) * 1000)
    }

    pub fn times(self, count: i64) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    pub fn is_whole(self) -> bool {
        self.0 % 1000 == 0
    }
}

impl std::ops::AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text.trim()).ok_or_else(|| format!("{text:?} is not a quantity such as 500m, 2, 1.5Gi or 1e9"))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_whole() { write!(f, "{}", self.0 / 1000) } else { write!(f, "{}m", self.0) }
    }
}

fn parse(text: &str) -> Option<Quantity> {
    if text.is_empty() || text.len() > MAX_TEXT_BYTES {
        return None;
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let (powers_of_1024, power_of_ten) = scale_of(suffix)?;

    // Decimal digits, least significant first, keep the arithmetic exact at any precision.
    let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
    for _ in 0..powers_of_1024 {
        multiply(&mut digits, 1024);
    }
    let millis = round_up(&digits, i64::from(power_of_ten) + 3 - fraction.len() as i64);
    Some(Quantity(if text.starts_with('-') { -millis } else { millis }))
}

fn scale_of(suffix: &str) -> Option<(usize, i32)> {
    if let Some(index) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix) {
        return Some((index + 1, 0));
    }
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    match decimal.iter().position(|unit| *unit == suffix) {
        Some(index) => Some((0, index as i32 * 3 - 9)),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

fn multiply(digits: &mut Vec<u8>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += u32::from(*digit) * factor;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
}

/// `digits` times ten to the `shift`, rounded up and capped.
fn round_up(digits: &[u8], shift: i64) -> i128 {
    let dropped = usize::try_from(-shift).unwrap_or(0).min(digits.len());
    let (below, above) = digits.split_at(dropped);
    let kept = above.iter().rev().fold(0_i128, |sum, &digit| sum.saturating_mul(10).saturating_add(digit.into()));
    let scaled = kept.saturating_mul(10_i128.saturating_pow(shift.clamp(0, 40) as u32));
    scaled.saturating_add(below.iter().any(|&digit| digit != 0).into()).min(MAX_MILLIS)
}
