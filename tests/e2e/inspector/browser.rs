//! Headless Chromium, driven through the DevTools protocol on a pair of pipes.

use std::cell::RefCell;
use std::future::ready;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use trimtab::testenv::eventually;
use trimtab_harness::skip_without;

pub(super) const LAPTOP: (u32, u32) = (1366, 650);
pub(super) const PHONE: (u32, u32) = (375, 667);

/// One tab. It ends with the browser when it is dropped.
pub(super) struct Browser {
    connection: RefCell<(Child, BufReader<ChildStdout>)>,
    tab: Value,
    _profile: TempDir,
}

impl Browser {
    /// In a [`LAPTOP`]'s window and New York's time zone. `None` without Chromium.
    pub(super) fn open(url: &str) -> Option<Self> {
        let works = |name: &&str| Command::new(name).arg("--version").output().is_ok_and(|run| run.status.success());
        let Some(chromium) = ["chromium", "chromium-browser"].into_iter().find(works) else {
            skip_without("chromium");
            return None;
        };
        // Chromium reads commands from descriptor 3 and answers on 4, and exits when they close.
        let (profile, mut command) = (TempDir::new().unwrap(), Command::new("sh"));
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh", chromium, "--remote-debugging-pipe"]);
        command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
        command.args(["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // As root it does not start otherwise.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());

        let mut browser = Self { connection: RefCell::new((process, replies)), tab: Value::Null, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.tab =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        browser.call("Emulation.setTimezoneOverride", json!({"timezoneId": "America/New_York"}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(LAPTOP);
        browser.call("Page.navigate", json!({"url": url}));
        Some(browser)
    }

    fn call(&self, method: &str, params: Value) -> Value {
        let (process, replies) = &mut *self.connection.borrow_mut();
        let mut command = json!({"id": 1, "method": method, "params": params});
        if !self.tab.is_null() {
            command["sessionId"] = self.tab.clone();
        }
        write!(process.stdin.as_mut().unwrap(), "{command}\0").unwrap();
        // Events come between the replies, and have no id.
        let mut messages = replies.split(0).map(|message| serde_json::from_slice::<Value>(&message.unwrap()).unwrap());
        let mut reply = messages.find(|message| message["id"] == 1).expect("Chromium has ended");
        assert!(reply["error"].is_null(), "{command} gave {reply}");
        reply["result"].take()
    }

    pub(super) fn evaluate(&self, script: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{script} gave {reply}");
        reply["result"]["value"].take()
    }

    /// Waits until the script's value is true.
    pub(super) async fn until(&self, script: &str) {
        eventually(script, || ready((self.evaluate(script) == true).then_some(()))).await;
    }

    /// Waits for an element that matches `selector` and contains `text`.
    pub(super) async fn sees(&self, selector: &str, text: &str) {
        self.until(&format!("Boolean({})", element(selector, text))).await;
    }

    /// As [`sees`](Self::sees), for an element that needs no scrolling and that nothing covers.
    pub(super) async fn sees_on_screen(&self, selector: &str, text: &str) {
        self.until(&format!("Boolean({})", point_on(selector, text))).await;
    }

    pub(super) async fn counts(&self, selector: &str, count: usize) {
        self.until(&format!("document.querySelectorAll({}).length === {count}", json!(selector))).await;
    }

    /// Scrolls to the element and clicks it.
    pub(super) async fn click(&self, selector: &str, text: &str) {
        self.sees(selector, text).await;
        // In one script, since the rows may move at any time.
        let element = element(selector, text);
        self.evaluate(&format!("{element}.scrollIntoView({{block: 'center'}}); {element}.click()"));
    }

    /// Types over whatever the search box holds.
    pub(super) fn search(&self, text: &str) {
        self.evaluate("document.querySelector('#search').focus(); document.querySelector('#search').select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    pub(super) fn choose(&self, selector: &str, value: &str) {
        let select = format!("document.querySelector('{selector}')");
        self.evaluate(&format!("{select}.value = '{value}'; {select}.dispatchEvent(new Event('change'))"));
    }

    pub(super) fn press(&self, key: &str, code: u8) {
        for type_ in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({"type": type_, "key": key, "windowsVirtualKeyCode": code}));
        }
    }

    pub(super) fn resize(&self, (width, height): (u32, u32)) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Saves the window in light and dark, if `TRIMTAB_TEST_SCREENSHOTS` names a folder.
    pub(super) fn screenshot(&self, name: &str) {
        let Ok(folder) = std::env::var("TRIMTAB_TEST_SCREENSHOTS") else { return };
        for scheme in ["dark", "light"] {
            self.call(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            let image =
                BASE64_STANDARD.decode(self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap());
            std::fs::write(format!("{folder}/{name}-{scheme}.png"), image.unwrap()).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Unless it is the browser that has failed, the page's text is the best clue.
        if std::thread::panicking() && matches!(self.connection.get_mut().0.try_wait(), Ok(None)) {
            eprintln!("The page says:\n{}", self.evaluate("document.body.innerText").as_str().unwrap_or_default());
        }
        // Waiting closes its commands first.
        let _ = self.connection.get_mut().0.wait();
    }
}

/// A script for the first element that matches `selector` and contains `text`.
fn element(selector: &str, text: &str) -> String {
    format!(
        "[...document.querySelectorAll({})].find((found) => found.innerText.includes({}))",
        json!(selector),
        json!(text)
    )
}

/// A script that says whether the top left of that element is what the window shows there.
fn point_on(selector: &str, text: &str) -> String {
    let shown = "found?.contains(document.elementFromPoint(box.left + 6, box.top + 6))";
    format!("((found, box = found?.getClientRects()[0]) => box && {shown})({})", element(selector, text))
}
