//! The types that are one value in JSON and a message in protobuf.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::{api::resource, apis::meta::v1 as meta, util::intstr};
use serde::Deserialize;

/// A time, to the second, or none.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, prost::Message)]
#[serde(from = "Option<meta::Time>")]
pub struct Time {
    #[prost(int64, optional, tag = "1")]
    seconds: Option<i64>,
}

impl Time {
    /// `None` if it is unset.
    pub fn get(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.seconds?).ok()
    }
}

impl From<Option<meta::Time>> for Time {
    fn from(time: Option<meta::Time>) -> Self {
        Self { seconds: time.map(|time| time.0.as_second()) }
    }
}

/// An amount, such as `500m` or `1Gi`.
#[derive(Clone, PartialEq, Eq, Deserialize, prost::Message)]
#[serde(from = "resource::Quantity")]
pub struct Quantity {
    #[prost(string, tag = "1")]
    text: String,
}

impl Quantity {
    /// As the server spells it.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl From<resource::Quantity> for Quantity {
    fn from(quantity: resource::Quantity) -> Self {
        Self { text: quantity.0 }
    }
}

/// A number or a name, as a port can be.
#[derive(Clone, PartialEq, Eq, Deserialize, prost::Message)]
#[serde(from = "intstr::IntOrString")]
pub struct IntOrString {
    #[prost(bool, tag = "1")]
    is_text: bool,
    #[prost(int32, tag = "2")]
    number: i32,
    #[prost(string, tag = "3")]
    text: String,
}

impl IntOrString {
    /// The value.
    pub fn get(&self) -> intstr::IntOrString {
        if self.is_text {
            intstr::IntOrString::String(self.text.clone())
        } else {
            intstr::IntOrString::Int(self.number)
        }
    }
}

impl From<intstr::IntOrString> for IntOrString {
    fn from(value: intstr::IntOrString) -> Self {
        match value {
            intstr::IntOrString::Int(number) => Self { number, ..Self::default() },
            intstr::IntOrString::String(text) => Self { is_text: true, number: 0, text },
        }
    }
}
