//! Resource quantities, read exactly so that `0.5` equals `500m` and `1024Mi` equals `1Gi`.

use serde_json::Value;

/// A quantity in billionths, the finest that the server keeps: it rounds anything finer up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(pub i128);

impl Quantity {
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let position = |suffixes: &[&str]| {
            suffixes.iter().position(|known| *known == suffix).and_then(|at| i32::try_from(at).ok())
        };
        let (twos, tens) = match (
            position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
            position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
        ) {
            (Some(at), _) => (10 * (at + 1), 0),
            (_, Some(at)) => (0, 3 * (at - 3)),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        let scaled = digits.checked_mul(1 << twos)?;
        let tens = tens.checked_add(9)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
        let power = 10u128.checked_pow(tens.unsigned_abs())?;
        let nanos = i128::try_from(if tens < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? }).ok()?;
        Some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in
            [("0.5", "500m"), ("1024Mi", "1Gi"), ("1.5Gi", "1536Mi"), ("1e3", "1k"), ("1E", "1e18"), ("0.1n", "1n")]
        {
            assert_eq!(Quantity::parse(a).unwrap(), Quantity::parse(b).unwrap(), "{a} and {b}");
        }
        assert_eq!(["Mi", "", ".", "1K", "1.2.3", "1e", "1e999"].map(Quantity::parse), [None; 7]);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn suffixes_scale(n in 0u64..1 << 40) {
            prop_assert_eq!(Quantity::parse(&format!("{n}Ki")), Quantity::parse(&(n * 1024).to_string()));
            prop_assert_eq!(Quantity::parse(&format!("{n}000m")), Quantity::parse(&n.to_string()));
        }

        #[test]
        fn a_minus_negates_any_text_that_parses(text in "[0-9.]{0,45}[eEKMimn+-]{0,2}[0-9]{0,11}") {
            if let (Some(Quantity(amount)), false) = (Quantity::parse(&text), text.starts_with(['+', '-'])) {
                prop_assert_eq!(Quantity::parse(&format!("-{text}")), Some(Quantity(-amount)));
            }
        }
    }
}
