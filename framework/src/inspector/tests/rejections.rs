//! No value that a rejection quotes is served.

use serde_json::json;

use super::{Page, settings};
use crate::{
    controller::{Action, Context, Controller, Error},
    informer::tests::{Script, client, object},
    inspector::rejection::{gist, of_readers, withhold},
    object::ObjectKey,
};

const VALUE: &str = "hunter2";

#[tokio::test]
async fn quoted_value_is_withheld_however_the_reconciler_passes_the_rejection_on() {
    let message = format!("admission webhook \"strict\" denied the request: {VALUE} is too weak a password");
    let refusing = client(move |_, _| (400, json!({"code": 400, "message": message})));
    let keys = ["dev/as-is", "dev/as-text", "dev/message", "dev/tail", "dev/debug", "dev/panic", "dev/many"];
    let controller = Controller::new("test", &Script::synced(&keys).await.0);
    let controller = controller.reconcile(|key: ObjectKey, ctx: Context| async move {
        let (api, child) = (ctx.api(), object("dev/child", 1));
        for _ in 0..if key.name() == "many" { 100 } else { 0 } {
            api.dry_run_create(&child).await.unwrap_err();
        }
        let error = api.create(&child).await.unwrap_err();
        let message = error.status().unwrap().message.clone();
        Err::<Action, _>(match key.name() {
            "as-is" => Error::terminal(error),
            "as-text" => Error::terminal(format!("cannot copy: {error}")),
            "tail" => Error::terminal(message.rsplit(": ").next().unwrap()),
            "debug" => Error::terminal(format!("{error:?}")),
            "panic" => panic!("{message}"),
            _ => Error::terminal(message),
        })
    });
    let page = Page::with(refusing, settings(), controller).await;

    for key in keys {
        let served = page.key(key, "/runs/0/result", "failed").await;
        assert!(!served.to_string().contains(VALUE), "{served}");
        assert_eq!(served["runs"][0]["writes"][0]["error"], "400 Bad Request: admission webhook \"strict\"");
    }
    let told =
        "cannot copy: the API server answered 400 Bad Request: admission webhook \"strict\" (the rest is withheld)";
    page.key("as-text", "/runs/0/error", told).await;
    assert!(!page.get("/api/pipeline").await.to_string().contains(VALUE));
}

#[test]
fn rejection_that_came_through_another_client_is_withheld_too() {
    for text in
        ["the API server answered 422: no hunter2", "ApiError: no hunter2", "Api(Status { message: \"hunter2\" })"]
    {
        let shown = withhold(&format!("é: {text}"), &[]);
        assert!(shown.starts_with("é: ") && !shown.contains(VALUE), "{shown}");
    }
    assert_eq!(withhold("the disk is full", &[]), "the disk is full");
}

#[test]
fn gist_names_who_refused_or_the_field_and_nothing_else() {
    for (message, kept) in [
        (
            "secrets \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter2",
            ": ValidatingAdmissionPolicy 'p' with binding 'b'",
        ),
        (
            "secrets is forbidden: User \"u\" cannot create resource \"secrets\" in API group \"\"",
            ": User \"u\" cannot create resource \"secrets\"",
        ),
        ("secrets \"a\" is forbidden: exceeded quota: q, requested: secrets=1", ": exceeded quota: q"),
        ("Secret \"a\" is invalid: [data[k]: Invalid value: \"hunter2\", type: no]", ": field data[k]"),
        ("admission webhook \"w\" denied the request: a is invalid: hunter2: no", ": admission webhook \"w\""),
        ("cannot parse \"a is forbidden: User \"hunter2\" in API group\"", ""),
        ("hunter2", ""),
    ] {
        assert_eq!(gist(403, message), format!("403 Forbidden{kept}"));
    }
}

#[test]
fn values_that_libraries_and_failed_lists_quote_are_withheld() {
    let serde = serde_json::from_value::<u8>(json!(VALUE)).unwrap_err().to_string();
    assert_eq!(withhold(&serde, &[]), "invalid type (the rest is withheld)");
    let panic = format!("called `Result::unwrap()` on an `Err` value: {VALUE}");
    assert!(!withhold(&panic, &[]).contains(VALUE));

    let denied = "cannot watch a: the API server answered 403: no. Grant it";
    let shown = of_readers(&format!("{denied}\ncannot watch b: the API server answered 500: cannot convert {VALUE}"));
    assert!(shown.starts_with(denied) && shown.contains("500") && !shown.contains(VALUE), "{shown}");
}

#[test]
fn rejection_that_a_status_holds_without_an_introduction_is_withheld() {
    for (message, kept) in [
        (
            "qat/a: secrets \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter2",
            "qat/a: secrets \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b'",
        ),
        ("pods is forbidden: exceeded quota: q, requested: hunter2", "pods is forbidden: exceeded quota: q"),
        ("secrets \"a\" is forbidden: policy 'p' denied request: hunter2", "secrets \"a\" is forbidden"),
        ("Secret \"a\" is invalid: data[k]: Invalid value: \"hunter2\"", "Secret \"a\" is invalid: field data[k]"),
        ("n1: admission webhook \"w\" denied the request: hunter2", "n1: admission webhook \"w\""),
        ("Internal error occurred: hunter2", "Internal error occurred"),
        (
            "Secret in version \"v1\" cannot be handled as a Secret: hunter2",
            "Secret in version \"v1\" cannot be handled as",
        ),
    ] {
        assert_eq!(withhold(message, &[]), format!("{kept} (the rest is withheld)"));
    }
    assert_eq!(withhold("the spec is invalid: no bucket", &[]), "the spec is invalid: no bucket");
}
