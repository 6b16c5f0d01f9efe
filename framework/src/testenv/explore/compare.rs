//! The differences between two runs' clusters, without those that any two runs have.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{ClusterState, state::name_of};

/// `d` stands for a decimal digit, and `x` for a hexadecimal one.
const TIME: &str = "dddd-dd-ddTdd:dd:dd";
const UID: &str = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
const MAX_QUOTED_CHARS: usize = 200;

/// A field whose value may differ from run to run.
pub(super) struct Mask {
    kind: String,
    field: Vec<String>,
}

impl Mask {
    pub(super) fn new(kind: &str, field: &str) -> Self {
        Self { kind: kind.into(), field: field.trim_start_matches('/').split('/').map(String::from).collect() }
    }

    /// What the API server picks, and the framework's hash of a child, which covers its owner's UID.
    pub(super) fn defaults() -> Vec<Self> {
        let service = ["/spec/clusterIP", "/spec/clusterIPs", "/spec/ports/*/nodePort", "/spec/healthCheckNodePort"];
        let any = ["/metadata/resourceVersion", "/metadata/generation", "/metadata/annotations/trimtab.dev~1applied"];
        let service = service.map(|field| Self::new("Service", field));
        service.into_iter().chain(any.map(|field| Self::new("*", field))).collect()
    }

    fn covers(&self, kind: &str, pointer: &str) -> bool {
        let mut parts = pointer.split('/').skip(1);
        let fits = |wanted: &str, found: &str| wanted == "*" || wanted == found;
        fits(&self.kind, kind) && self.field.iter().all(|wanted| parts.next().is_some_and(|found| fits(wanted, found)))
    }
}

/// The values of an object, by their JSON pointers.
type Fields = BTreeMap<String, String>;

/// One line for each difference.
pub(super) fn differences(expected: &ClusterState, found: &ClusterState, masks: &[Mask]) -> Vec<String> {
    let (expected, found) = (comparable(expected, masks), comparable(found, masks));
    let mut lines = Vec::new();
    for name in expected.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
        match (expected.get(name).map_or(&[][..], |all| all), found.get(name).map_or(&[][..], |all| all)) {
            (_, []) => lines.push(format!("{name} is missing")),
            ([], _) => lines.push(format!("{name} should not exist")),
            (wanted, got) if wanted.len() != got.len() => {
                lines.push(format!("{name}: expected {} of them, found {}", wanted.len(), got.len()));
            }
            (wanted, got) => lines.extend(wanted.iter().zip(got).flat_map(|(wanted, got)| unequal(name, wanted, got))),
        }
    }
    lines
}

fn unequal(name: &str, expected: &Fields, found: &Fields) -> Vec<String> {
    let pointers: BTreeSet<_> = expected.keys().chain(found.keys()).collect();
    let describe = |pointer: &String| {
        let holds_data = name.starts_with("Secret ") || name.starts_with("ConfigMap ");
        let is_secret = holds_data && !pointer.starts_with("/metadata/");
        // A long value is quoted from shortly before the place where it differs.
        let both = expected.get(pointer).zip(found.get(pointer));
        let same = both.map_or(0, |(one, other)| one.chars().zip(other.chars()).take_while(|(a, b)| a == b).count());
        let skipped = same.saturating_sub(MAX_QUOTED_CHARS / 2);
        let show = |fields: &Fields, hidden: &str| match fields.get(pointer) {
            None => "nothing".to_owned(),
            Some(_) if is_secret => hidden.to_owned(),
            Some(value) => value.chars().skip(skipped).take(MAX_QUOTED_CHARS).collect(),
        };
        let other = if expected.contains_key(pointer) { "another" } else { "a value" };
        format!("{name}: {pointer}: expected {}, found {}", show(expected, "a value"), show(found, other))
    };
    pointers.into_iter().filter(|pointer| expected.get(*pointer) != found.get(*pointer)).map(describe).collect()
}

/// The objects by name. Several share one if it was generated.
fn comparable(state: &ClusterState, masks: &[Mask]) -> BTreeMap<String, Vec<Fields>> {
    let stable = Stable::of(state);
    let mut objects = BTreeMap::<_, Vec<_>>::new();
    let named = state.all().filter(|object| !is_the_servers_own(object)).map(|object| (name_of(object), object));
    for (name, object) in named.chain([("outside".to_owned(), state.outside())]) {
        let (kind, generation) = (name.split(' ').next().unwrap_or_default(), &object["metadata"]["generation"]);
        let mut fields = Fields::new();
        walk(object, "", &mut |pointer, value| {
            let text = match value {
                _ if masks.iter().any(|mask| mask.covers(kind, pointer)) => "a masked value".into(),
                // A child that skipped a state has a lower generation, and is as right.
                _ if pointer.ends_with("/observedGeneration") && value == generation => "the latest generation".into(),
                _ if pointer.ends_with("/observedGeneration") => "an earlier generation".into(),
                _ => stable.text(&value.to_string()),
            };
            fields.insert(stable.text(pointer), text);
        });
        objects.entry(stable.text(&name)).or_default().push(fields);
    }
    objects.values_mut().for_each(|namesakes| namesakes.sort());
    objects
}

/// The API server makes a few objects for itself, at times of its own choosing.
fn is_the_servers_own(object: &Value) -> bool {
    let managers = object["metadata"]["managedFields"].as_array();
    managers.is_some_and(|managers| managers.iter().all(|entry| entry["manager"] == "kube-apiserver"))
}

/// Visits each value that holds no others.
fn walk(value: &Value, pointer: &str, visit: &mut impl FnMut(&str, &Value)) {
    let below = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    match value {
        _ if pointer == "/metadata/managedFields" => {}
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| walk(value, &below(key), visit));
        }
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                // The order of conditions is that in which they first appeared.
                let condition = item["type"].as_str().filter(|_| pointer.ends_with("/conditions"));
                walk(item, &below(&condition.map_or_else(|| position.to_string(), String::from)), visit);
            }
        }
        _ => visit(pointer, value),
    }
}

/// Rewrites text so that it is the same in every run.
struct Stable {
    /// The UID of each object with its name, and then each generated name with its prefix.
    replacements: Vec<(String, String)>,
}

impl Stable {
    fn of(state: &ClusterState) -> Self {
        let uid = |object: &Value| {
            Some((object["metadata"]["uid"].as_str()?.into(), format!("<UID of {}>", name_of(object))))
        };
        let generated = |object: &Value| {
            let [name, prefix] = ["name", "generateName"].map(|field| object["metadata"][field].as_str());
            Some((name?.to_owned(), format!("{}*", prefix?)))
        };
        Self { replacements: state.all().filter_map(uid).chain(state.all().filter_map(generated)).collect() }
    }

    fn text(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (unstable, stable) in &self.replacements {
            if text.contains(unstable) {
                text = text.replace(unstable, stable);
            }
        }
        while let Some(start) = find_shape(&text, UID) {
            text.replace_range(start..start + UID.len(), "<UID>");
        }
        while let Some(start) = find_shape(&text, TIME) {
            let rest = text[start + TIME.len()..].trim_start_matches(|next: char| next == '.' || next.is_ascii_digit());
            text = format!("{}<time>{}", &text[..start], rest.strip_prefix('Z').unwrap_or(rest));
        }
        text
    }
}

fn find_shape(text: &str, shape: &str) -> Option<usize> {
    let fits = |(found, wanted): (&u8, u8)| match wanted {
        b'd' => found.is_ascii_digit(),
        b'x' => found.is_ascii_hexdigit(),
        _ => *found == wanted,
    };
    text.as_bytes().windows(shape.len()).position(|window| window.iter().zip(shape.bytes()).all(fits))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Kind;

    const UIDS: [&str; 3] = [
        "0b1d7d1e-0000-4000-8000-00000000000a",
        "77777777-0000-4000-8000-00000000000b",
        "ffffffff-0000-4000-8000-00000000000c",
    ];

    fn compare(expected: Value, found: Value, masks: &[Mask]) -> Vec<String> {
        let state = |objects: Value| {
            ClusterState::new(
                [(Kind::new("", "v1", "Any", "any"), serde_json::from_value(objects).unwrap())].into(),
                Value::Null,
            )
        };
        differences(&state(expected), &state(found), masks)
    }

    #[test]
    fn uids_times_generated_names_and_the_order_of_conditions_make_no_difference() {
        let job = |uid: &str, suffix: &str, time: &str, generation: u8, conditions: [&str; 2]| {
            let metadata =
                json!({"generateName": "job-", "name": format!("job-{suffix}"), "uid": uid, "generation": generation});
            let conditions = conditions.map(|name| json!({"type": name, "observedGeneration": generation}));
            let message = format!("job-{suffix} ({uid}) began at {time}.");
            json!([{"kind": "Job", "metadata": metadata, "status": {"message": message, "conditions": conditions}}])
        };
        let expected = job(UIDS[0], "abcde", "2026-01-01T10:00:00Z", 3, ["Ready", "Synced"]);
        let found = job(UIDS[1], "vwxyz", "2026-02-03T04:05:06.789Z", 1, ["Synced", "Ready"]);
        assert_eq!(compare(expected, found, &Mask::defaults()), [""; 0]);
    }

    #[test]
    fn reference_to_an_earlier_owner_a_stale_status_and_a_second_generated_object_are_differences() {
        let owner = |observed: u8| {
            let metadata = json!({"name": "a", "uid": UIDS[0], "generation": 2});
            json!({"kind": "App", "metadata": metadata, "status": {"observedGeneration": observed}})
        };
        let child =
            |owner: &str| json!({"kind": "Job", "metadata": {"name": "b", "ownerReferences": [{"uid": owner}]}});
        let key = |name: &str| json!({"kind": "Key", "metadata": {"generateName": "k-", "name": name}});
        let expected = json!([owner(2), child(UIDS[0]), key("k-aaaaa")]);
        let found = json!([owner(1), child(UIDS[2]), key("k-bbbbb"), key("k-ccccc")]);
        let lines = [
            "App a: /status/observedGeneration: expected the latest generation, found an earlier generation",
            r#"Job b: /metadata/ownerReferences/0/uid: expected "<UID of App a>", found "<UID>""#,
            "Key k-*: expected 1 of them, found 2",
        ];
        assert_eq!(compare(expected, found, &[]), lines);
    }

    #[test]
    fn masked_field_must_still_be_present_and_a_secrets_values_are_never_shown() {
        let secret = |data: Value| json!([{"kind": "Secret", "metadata": {"name": "s"}, "data": data}]);
        let expected = secret(json!({"password": "one", "token": "two", "user": "three"}));
        let found = secret(json!({"password": "four", "user": "five"}));
        let masks = [Mask::new("Secret", "/data/password"), Mask::new("*", "/*/token"), Mask::new("Pod", "/data")];
        let lines = [
            "Secret s: /data/token: expected a value, found nothing",
            "Secret s: /data/user: expected a value, found another",
        ];
        assert_eq!(compare(expected, found, &masks), lines);
    }
}
