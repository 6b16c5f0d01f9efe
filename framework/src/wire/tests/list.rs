use tokio_util::codec::Decoder as _;

use super::*;

fn read(body: &str) -> Result<Vec<String>, Malformed> {
    list(body.as_bytes().chunks(64 << 10)).map(|(items, _)| items.into_iter().map(describe).collect())
}

#[test]
fn item_is_handed_on_before_the_list_ends() {
    let mut buffer = BytesMut::from(&*format!(r#"{{"items":[{},{{"meta"#, object("a", 1, "")));
    let piece = ListCodec::<ConfigMap>::new(Decoder::new(false)).decode(&mut buffer);
    assert!(matches!(piece, Ok(Some(ListPiece::Item(Ok(object)))) if object.name() == "a"));
    assert_eq!(buffer, r#",{"meta"#);
}

#[test]
fn list_that_is_cut_off_anywhere_fails() {
    let body = list_of(&[object("a", 1, ""), object("b", 2, "")]);
    assert_eq!(read(&body).unwrap(), ["dev/a@1", "dev/b@2"]);
    for length in 0..body.len() {
        assert!(read(&body[..length]).is_err(), "{}", &body[..length]);
    }
}

#[test]
fn empty_list_may_have_brackets_null_or_no_items() {
    for items in [r#""items":[ ]"#, r#""items":null"#, r#""kind":"ConfigMapList""#] {
        assert_eq!(read(&format!(r#"{{"metadata":{{"resourceVersion":"9"}},{items}}}"#)), Ok(vec![]), "{items}");
    }
}

#[test]
fn nothing_else_passes_for_an_empty_list() {
    for rest in [
        r#""kind":"Status","status":"Failure""#,
        r#""kind":"ConfigMap""#,
        r#""items":{}"#,
        r#""items":"none""#,
        r#""items":0"#,
        r#""items":[null]"#,
        r#""items":[{}]"#,
        r#""items":[],"items":[{"metadata":{"name":"a"}}]"#,
        r#""kind":"ConfigMapList","\u0069tems":[{"metadata":{"name":"a"}}]"#,
        r#""other":{"items":[]}"#,
    ] {
        assert!(read(&format!(r#"{{"metadata":{{"resourceVersion":"9"}},{rest}}}"#)).is_err(), "{rest}");
    }
    for body in ["", "null", "[]", "{}", r#"["List",{},null]"#, "<html>Sign in</html>", &(list_of(&[]) + "{}")] {
        assert!(read(body).is_err(), "{body}");
    }
}

#[test]
fn bad_items_cost_only_themselves() {
    let items = [object("a", 1, ""), object("b", 2, r#""data":7"#), oversized("c", 3), object("d", 4, "")];
    assert_eq!(read(&list_of(&items)).unwrap(), ["dev/a@1", "dev/b@2!", "dev/c@3!", "dev/d@4"]);
}

#[test]
fn item_of_exactly_the_limit_is_kept() {
    let padded = |length: usize| object("a", 1, &format!(r#""pad":"{}""#, "x".repeat(length)));
    let body = list_of(&[padded(MAX_OBJECT_SIZE - padded(0).len())]);
    assert_eq!(read(&body).unwrap(), ["dev/a@1"]);
}

#[test]
fn endless_item_is_not_kept() {
    let mut codec = ListCodec::<ConfigMap>::new(Decoder::new(false));
    let mut buffer = BytesMut::from(r#"{"items":[{"data":""#);
    for megabytes in 1..=18 {
        buffer.extend_from_slice(&vec![b'x'; 1 << 20]);
        assert!(codec.decode(&mut buffer).unwrap().is_none());
        assert_eq!(buffer.is_empty(), megabytes << 20 >= MAX_OBJECT_SIZE);
    }
}

#[test]
fn endless_envelope_fails() {
    for filler in ["x", "["] {
        let mut buffer = BytesMut::from(&*format!(r#"{{"other":{}"#, filler.repeat(1 << 20)));
        assert!(ListCodec::<ConfigMap>::new(Decoder::new(false)).decode(&mut buffer).is_err());
    }
}
