//! An amount such as `500m` or `10Gi`, for the fields of a custom resource.

use std::{borrow::Cow, cmp::Ordering, fmt, str::FromStr};

use k8s_openapi::apimachinery::pkg::api::resource;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error as _, Unexpected},
};

/// Exactly the texts that parse, so that the API server rejects all others.
const PATTERN: &str = r"^[+-]?([0-9]{1,19}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$";
const NANO: i128 = 1_000_000_000;

/// A valid Kubernetes quantity, for a field of a custom resource.
///
/// The `Quantity` of `k8s-openapi` accepts any text, so a typo would show only when a child is rejected. This type puts
/// a pattern into the CRD's schema, so the API server rejects the typo at once. It also accepts whole numbers, as in
/// `cpu: 2`.
///
/// Quantities are compared by amount, and are serialised as they were spelt. Use `into()` to get the type of
/// `k8s-openapi`.
///
/// ```
/// use trimtab::quantity::Quantity;
///
/// assert_eq!("0.5".parse::<Quantity>()?, "500m".parse()?);
/// assert!("1G".parse::<Quantity>()? < "1Gi".parse()?);
/// assert!("10GB".parse::<Quantity>().is_err());
/// # Ok::<(), trimtab::quantity::Error>(())
/// ```
///
/// As in Kubernetes, an amount is rounded up to a billionth, and is capped at 2⁶³ − 1.
#[derive(Clone, Debug)]
pub struct Quantity {
    text: String,
    nanos: i128,
}

/// The error for text that is not a valid [`Quantity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a quantity such as 500m, 1.5 or 10Gi")]
#[non_exhaustive]
pub struct Error;

impl Quantity {
    /// Returns the amount in whole units, such as bytes or cores, rounded away from zero. So `1Ki` gives 1024, and
    /// `500m` gives 1.
    pub fn units(&self) -> i64 {
        i64::try_from(self.nanos.signum() * ((self.nanos.abs() + NANO - 1) / NANO)).unwrap_or(i64::MAX)
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() > 19 || fraction.len() > 9 || (whole.is_empty() && fraction.is_empty()) {
            return Err(Error);
        }
        let nanos: u128 = format!("{whole}{fraction:0<9}").parse().or(Err(Error))?;
        let (base, exponent) = scale(suffix).ok_or(Error)?;
        let factor = base.saturating_pow(exponent.unsigned_abs());
        let nanos = if exponent < 0 { nanos.div_ceil(factor) } else { nanos.saturating_mul(factor) };
        let nanos = i128::try_from(nanos).unwrap_or(i128::MAX).min(i128::from(i64::MAX) * NANO);
        Ok(Self { text: text.into(), nanos: if text.starts_with('-') { -nanos } else { nanos } })
    }
}

/// The base and the exponent that a suffix stands for.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((-3..).map(|power| (1000, power)));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip((1..).map(|power| (1024, power)));
    decimal.chain(binary).find(|(name, _)| *name == suffix).map(|(_, scale)| scale).or_else(|| {
        let exponent =
            suffix.strip_prefix(['e', 'E']).filter(|digits| digits.trim_start_matches(['+', '-']).len() <= 2)?;
        Some((10, exponent.parse().ok()?))
    })
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl From<Quantity> for resource::Quantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.text)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            number => number.to_string(),
        };
        text.parse()
            .map_err(|_| D::Error::invalid_value(Unexpected::Str(&text), &"a quantity such as 500m, 1.5 or 10Gi"))
    }
}

impl schemars::JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"x-kubernetes-int-or-string": true, "pattern": PATTERN})
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn amounts_are_those_of_kubernetes() {
        for (text, units) in [
            ("1.5Ki", 1536),
            ("1E", 1_000_000_000_000_000_000),
            ("2E3", 2000),
            (".1", 1),
            ("-1500m", -2),
            ("1e-99", 1),
            ("9e99", i64::MAX),
            ("0e99", 0),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().units(), units, "{text}");
        }
        assert_eq!(serde_json::from_str::<Quantity>("2").unwrap(), "2000m".parse().unwrap());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn text_parses_exactly_if_the_schema_lets_it_through(text in "[-+]?[0-9.]{0,4}[-+.0-9eEKkimé ]{0,4}|[0-9]{17,21}\\.[0-9]{7,11}") {
            static SCHEMA: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| PATTERN.parse().unwrap());
            prop_assert_eq!(text.parse::<Quantity>().is_ok(), SCHEMA.is_match(&text));
        }
    }
}
