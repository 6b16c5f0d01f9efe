use super::*;

impl Rig {
    /// The silence, in seconds, after waiting one more.
    async fn silence(&self) -> u64 {
        sleep(SECOND).await;
        self.diagnostics.silence().as_secs()
    }
}

#[tokio::test(start_paused = true)]
async fn silence_ends_with_each_page_opened_watch_event_and_bookmark() {
    let mut rig = Rig::plain();
    assert_eq!([rig.silence().await, rig.silence().await], [1, 2]);
    rig.list().await.page(&["a"], "10", Some("more"));
    assert_eq!(rig.silence().await, 1);
    rig.list().await.page(&["b"], "10", None);
    assert_eq!(rig.silence().await, 1);
    let feed = rig.watch("10").await.open();
    assert_eq!(rig.silence().await, 1);
    feed.add("c", 11);
    assert_eq!(rig.silence().await, 1);
    feed.send(WatchEvent::Bookmark("12".into()));
    assert_eq!([rig.silence().await, rig.silence().await], [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn silence_ends_with_each_object_of_a_streaming_list() {
    let mut rig = Rig::streaming();
    let feed = rig.stream().await.open();
    assert_eq!(rig.silence().await, 1);
    feed.add("a", 1);
    assert_eq!(rig.silence().await, 1);
}

#[tokio::test(start_paused = true)]
async fn rejections_end_no_silence_except_the_404_of_an_optional_kind() {
    for (optional, code, expected) in [(true, 404, 1), (false, 404, 2), (true, 403, 2), (true, 500, 2)] {
        let mut rig = Rig::start(|reflector| reflector.settings(Settings { optional, ..plain_lists() }));
        assert_eq!(rig.silence().await, 1);
        rig.list().await.fail(rejection(code));
        assert_eq!(rig.silence().await, expected, "{code}, optional: {optional}");
    }
}

#[tokio::test(start_paused = true)]
async fn forbidden_list_is_an_answer_where_the_permission_is_optional() {
    for (code, expected) in [(403, 1), (401, 2)] {
        let settings = Settings { optional: true, optional_permission: true, ..plain_lists() };
        let mut rig = Rig::start(|reflector| reflector.settings(settings));
        assert_eq!(rig.silence().await, 1);
        rig.list().await.fail(rejection(code));
        assert_eq!(rig.silence().await, expected, "{code}");
    }
}
