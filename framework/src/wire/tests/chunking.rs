//! However a body is cut into chunks, the result is what `serde_json` reads from the whole.

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
};

use super::*;
use crate::{object::sample::seeded, wire::skim::Skim};

/// Text that looks like structure.
fn text() -> impl Strategy<Value = String> {
    let pieces = &["\"", "\\", "{", "}", "[", "]", ",", ":", "\n", "é", "\u{1}", "a", "\"items\":[", "managedFields"];
    vec(proptest::sample::select(pieces), 0..5).prop_map(|pieces| pieces.concat())
}

/// An object as it is sent, and as it should be read.
fn item() -> impl Strategy<Value = (Value, ConfigMap)> {
    (text(), btree_map(text(), text(), 0..3), any::<bool>()).prop_map(|(name, data, is_managed)| {
        let metadata = json!({"name": format!("n{name}"), "resourceVersion": "5", "annotations": data});
        let decoy = json!([{"metadata": {"name": "decoy"}, "items": [1.5, null, true]}]);
        let mut sent = json!({"data": data, "decoy": decoy, "metadata": metadata, "trailer": decoy});
        let read = serde_json::from_value(sent.clone()).unwrap();
        if is_managed {
            sent["metadata"]["managedFields"] = json!([{"manager": name, "fieldsV1": data}]);
        }
        (sent, read)
    })
}

fn cut<'a>(mut body: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    sizes.iter().cycle().map_while(move |&size| {
        let chunk = body.split_off(..size.min(body.len()))?;
        (size == 0 || !chunk.is_empty()).then_some(chunk)
    })
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    let mixed = (vec(0..40usize, 0..6), 1..40usize).prop_map(|(sizes, last)| [sizes, vec![last]].concat());
    prop_oneof![1 => Just(vec![1]), 1 => Just(vec![usize::MAX]), 3 => mixed]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn list_reads_the_same_in_any_chunks(
        items in vec(item(), 0..4), token in text(), sizes in sizes(), pretty: bool, items_first: bool, null: bool,
    ) {
        let (sent, read): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let mut members = [
            ("metadata", json!({"continue": token, "resourceVersion": "9", "items": []})),
            ("items", if null && sent.is_empty() { Value::Null } else { sent.into() }),
        ];
        if items_first {
            members.reverse();
        }
        let [first, second] = members.map(|(key, value)| match pretty {
            true => format!("\r\n\t\"{key}\" : {value:#}\n"),
            false => format!("\"{key}\":{value}"),
        });
        let body = format!("{{{first},{second}}}\n");
        let (items, page) = list(cut(body.as_bytes(), &sizes)).unwrap();
        prop_assert_eq!(Vec::from_iter(items.into_iter().map(Result::unwrap)), read);
        prop_assert_eq!(page, Page::new("9", Some(token)));
    }

    #[test]
    fn watch_reads_the_same_in_any_chunks(items in vec((item(), any::<bool>()), 0..4), sizes in sizes()) {
        let body = String::from_iter(items.iter().map(|((sent, _), type_first)| match type_first {
            true => event("ADDED", sent),
            false => format!("{{ \"object\" : {sent} , \"type\" : \"ADDED\" }}\r\n\n"),
        }));
        let events = watch(cut(body.as_bytes(), &sizes)).unwrap();
        prop_assert_eq!(events.len(), items.len());
        for (event, ((_, read), _)) in events.iter().zip(&items) {
            prop_assert!(matches!(event, WatchEvent::Added(Ok(object)) if object == read), "{event:?}");
        }
    }

    #[test]
    fn skimming_finds_the_identity_in_any_chunks((sent, read) in item(), sizes in sizes()) {
        for (mut skim, body) in [(Skim::of_object(), format!("{sent:#}")), (Skim::of_event(), event("ADDED", &sent))] {
            cut(body.as_bytes(), &sizes).for_each(|chunk| skim.feed(chunk));
            prop_assert_eq!(skim.metadata.name.as_deref(), Some(read.name()));
            prop_assert_eq!(skim.metadata.resource_version.as_deref(), Some("5"));
        }
    }

    #[test]
    fn damaged_body_reads_the_same_in_any_chunks(
        (sent, _) in item(), at: proptest::sample::Index, damage in text(), sizes in sizes(),
    ) {
        let damaged = |body: String| {
            let mut body = body.into_bytes();
            let at = at.index(body.len());
            body.splice(at..=at, damage.bytes());
            body
        };
        let body = damaged(list_of(&[sent.to_string()]));
        prop_assert_eq!(format!("{:?}", list(cut(&body, &sizes))), format!("{:?}", list([&*body])));
        let body = damaged(event("ADDED", sent));
        prop_assert_eq!(format!("{:?}", watch(cut(&body, &sizes))), format!("{:?}", watch([&*body])));
    }
}
