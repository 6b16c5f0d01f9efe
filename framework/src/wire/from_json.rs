//! Typed objects from JSON that a program writes by hand.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::decode::explain;

/// The error of [`from_json`]: the JSON does not fit the type. Its message names the field, and never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot make a {type_name}: {problem}")]
pub struct Mismatch {
    type_name: &'static str,
    problem: String,
}

/// Converts JSON to a typed object. With `json!`, that reads like a manifest, and is much shorter than nested structs.
///
/// Unlike `serde_json::from_value`, it rejects a field that the type does not have, so a typo is an error:
///
/// ```
/// use k8s_openapi::api::core::v1::Service;
/// use serde_json::json;
///
/// let error = trimtab::from_json::<Service>(json!({"spec": {"ports": [{"prot": 80}]}})).unwrap_err();
/// assert_eq!(error.to_string(), "cannot make a Service: it has no field spec.ports[0].prot");
/// ```
///
/// A field that is `null`, as from an `Option` that is `None`, is left unset. The name of a field that is `null` or
/// `[]` is not checked.
///
/// # Errors
/// If a field is unknown, or its value has the wrong type. Unknown fields are found by serializing the result again, so
/// a field that the type then omits, as with `skip_serializing_if`, is also reported as unknown.
pub fn from_json<T: DeserializeOwned + Serialize>(json: Value) -> Result<T, Mismatch> {
    let type_name = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
    let mismatch = |problem| Mismatch { type_name, problem };
    let made = T::deserialize(&json).map_err(|error| mismatch(explain::<T>(json.to_string().as_bytes(), &error)))?;
    match lost_field(&json, &json!(made)) {
        Some(path) => Err(mismatch(format!("it has no field {}", path.trim_start_matches('.')))),
        None => Ok(made),
    }
}

fn lost_field(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Null => None,
        Value::Array(items) if items.is_empty() => None,
        _ if kept.is_null() => Some(String::new()),
        Value::Object(fields) => {
            fields.iter().find_map(|(name, value)| Some(format!(".{name}{}", lost_field(value, &kept[name])?)))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", lost_field(item, &kept[index])?))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    #[test]
    fn value_of_the_wrong_type_is_named_and_not_quoted() {
        let error = from_json::<Secret>(json!({"stringData": {"pin": 4711}})).unwrap_err().to_string();
        assert!(error.contains("stringData.pin") && !error.contains("4711"), "{error}");
    }
}
