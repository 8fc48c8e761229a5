//! A headless Chromium, driven through ChromeDriver.

use std::process::Command;

use serde_json::{Value, json};

use super::berth::{command, http_get, post_json};
use super::process::{Folder, Process, free_port};
use super::{eventually, items, text, until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";
pub const RIGHT: &str = "\u{e014}";
pub const DOWN: &str = "\u{e015}";

/// A running `berth ui`.
pub struct Ui {
    pub url: String,
    pub process: Process,
    _folder: Folder,
}

impl Ui {
    pub fn start(source: &[&str]) -> Self {
        let folder = Folder::new();
        let mut process =
            Process::start(command().args(["ui", "--addr", "127.0.0.1:0"]).args(source), folder.path().join("ui.log"));
        let url = eventually("berth ui to listen", || {
            process.assert_running();
            Some(process.log().split_once("Berth is at ")?.1.split_once(char::is_whitespace)?.0.to_owned())
        });
        Self { url: url.trim_end_matches('/').to_owned(), process, _folder: folder }
    }
}

pub struct Browser {
    session: String,
    _driver: Process,
    _folder: Folder,
}

impl Browser {
    pub fn start() -> Self {
        assert!(
            Command::new("chromedriver").arg("--version").output().is_ok(),
            "this test needs Chromium and ChromeDriver. On Debian: apt-get install chromium chromium-driver"
        );
        let (folder, port) = (Folder::new(), free_port());
        let driver = Process::start(
            Command::new("chromedriver").arg(format!("--port={port}")),
            folder.path().join("driver.log"),
        );
        until("ChromeDriver", || http_get(&format!("http://127.0.0.1:{port}/status")).is_some());
        // No name resolves, so the browser reaches only loopback.
        let mut args = vec![
            "--headless",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ];
        // Chromium has no sandbox for root, which CI often is.
        if rustix::process::geteuid().is_root() {
            args.push("--no-sandbox");
        }
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let (status, reply) = post_json(&url, &[], json!({"capabilities": {"alwaysMatch": wanted}}).to_string());
        assert_eq!(status, 200, "{reply}");
        Self { session: format!("{url}/{}", text(&reply["value"]["sessionId"])), _driver: driver, _folder: folder }
    }

    fn try_send(&self, path: &str, body: Value) -> Result<Value, Value> {
        let (status, mut reply) = post_json(&format!("{}/{path}", self.session), &[], body.to_string());
        if status == 200 { Ok(reply["value"].take()) } else { Err(reply) }
    }

    #[track_caller]
    fn send(&self, path: &str, body: Value) -> Value {
        self.try_send(path, body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.send("url", json!({"url": url}));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.send("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// All that a reader sees.
    pub fn text(&self) -> String {
        let shown = self.try_send("execute/sync", json!({"script": "return document.body.innerText", "args": []}));
        text(&shown.unwrap_or_default()).to_owned()
    }

    /// Waits until the page shows all of `parts`.
    #[track_caller]
    pub fn shows(&self, parts: &[&str]) {
        let started = std::time::Instant::now();
        until("the page", || {
            let shown = self.text();
            let has_all = parts.iter().all(|part| shown.contains(part));
            assert!(has_all || started.elapsed().as_secs() < 90, "wanted {parts:?} in: {shown}");
            has_all
        });
    }

    #[track_caller]
    fn element(&self, using: &str, value: &str) -> String {
        format!("element/{}", text(&self.send("element", json!({"using": using, "value": value}))[ELEMENT]))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.send(&format!("{}/click", self.element("css selector", selector)), json!({}));
    }

    #[track_caller]
    pub fn follow(&self, link: &str) {
        self.send(&format!("{}/click", self.element("link text", link)), json!({}));
    }

    #[track_caller]
    pub fn press_button(&self, label: &str) {
        self.send(&format!("{}/click", self.element("xpath", &format!("//button[.='{label}']"))), json!({}));
    }

    /// Into a file field, this chooses the file of that path.
    #[track_caller]
    pub fn type_in(&self, selector: &str, keys: &str) {
        self.send(&format!("{}/value", self.element("css selector", selector)), json!({"text": keys}));
    }

    /// Wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.send("actions", json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}));
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let ask = |name: &str, params: Value| self.send("goog/cdp/execute", json!({"cmd": name, "params": params}));
        ask(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false}),
        );
        ask("Emulation.setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}));
    }

    /// What the console has said of scripts and of the security policy since it was last asked.
    pub fn faults(&self) -> Vec<String> {
        let log = self.send("se/log", json!({"type": "browser"}));
        items(&log).iter().filter(|entry| entry["source"] != "network").map(Value::to_string).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium would outlive a driver that is only killed.
        super::berth::agent().delete(&self.session).call().ok();
    }
}
