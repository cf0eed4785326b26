use serde_json::json;

use crate::core::{Shop, config_map};
use crate::support::{Client, Plane, eventually, key};

#[test]
fn the_terminal_is_restored_after_a_signal_and_around_a_suspend() {
    let user = Client::offline();
    for signal in ["TERM", "INT", "HUP"] {
        let mut ui = user.command("--demo").terminal(80, 24);
        ui.wait_for("Overview").signal(signal);
        ui.exit_code();
        eventually(&format!("the terminal is restored after {signal}"), || ui.is_restored());
    }
    let mut ui = user.command("--demo").terminal(80, 24);
    ui.wait_for("Overview").keys(key::CTRL_Z);
    let state = || user.program("ps").words(&format!("-o stat= -p {}", ui.pid())).run().stdout;
    eventually("it has stopped and given the terminal back", || ui.is_restored() && state().contains('T'));
    ui.signal("CONT").wait_for("Overview").keys("?").wait_for("Page down").keys(key::CTRL_C);
    assert_eq!(ui.exit_code(), 0);
    eventually("the terminal is restored", || ui.is_restored());
}

#[test]
fn no_color_and_an_ascii_locale_lose_no_signal() {
    let ui = Client::offline().command("--demo").env("NO_COLOR", "1").env("LC_ALL", "C").terminal(80, 24);
    ui.wait_for("Enter why").keys(key::ENTER).wait_for("Evidence");
    assert!(ui.text().is_ascii() && ui.text().contains("x "), "{}", ui.text());
    let screen = ui.screen();
    let cells = (0..24)
        .flat_map(|row| (0..80).map(move |column| (row, column)))
        .map(|(row, column)| screen.cell(row, column).unwrap());
    assert!(
        cells.clone().all(|cell| (cell.fgcolor(), cell.bgcolor()) == (vt100::Color::Default, vt100::Color::Default))
    );
    assert!(cells.clone().any(vt100::Cell::inverse), "the selection shows");
}

#[test]
fn a_mistake_in_the_configuration_is_named_with_its_line() {
    let user = Client::offline();
    user.write(".config/kubectl-operand/config.yaml", "version: 1\n\nkeys:\n  edit: [ctrl-shift-nothing]\n");
    let mut ui = user.ui("--demo");
    ui.wait_for("config.yaml").wait_for("line 4");
    assert_eq!(ui.exit_code(), 2);
}

#[test]
fn hostile_content_and_tiny_windows_corrupt_nothing() {
    let shop = Shop::open("ui-hostile");
    let nasty = "\u{1b}]0;owned\u{7}\u{1b}[2J\u{9b}31m界界e\u{301}\u{202e}\r👩‍👩‍👧";
    shop.widget("w", json!({}));
    let spec =
        json!({"flavour": nasty, nasty: [nasty], "huge": "界x".repeat(100_000), "lines": format!("a\n{nasty}\nb")});
    let widget = shop.admin.api("PATCH", &shop.widget_path("w")).body(json!({"spec": spec})).ok();
    shop.report("w", "False", nasty);
    shop.child(&[&widget], config_map("c", json!({"k": "\u{1b}[2J"})));
    let mut ui = shop.admin.ui(&shop.widgets());
    ui.wait_for(r"\u{1b}]0;owned").keys(key::ENTER).wait_for("ConfigMap c").keys("2").wait_for("huge: 界x");
    let edges = |screen: &vt100::Screen| (2..37).all(|row| screen.cell(row, 119).unwrap().contents() == "│");
    ui.wait_until("the frame's right edge is whole", |_| edges(&ui.screen()));
    for (columns, rows) in [(1, 1), (2, 3), (7, 2), (30, 5), (65, 4)] {
        ui.resize(columns, rows).keys(&format!("1jG2wGl3v456f?j{0}:w{0}/x{0}{0}{0}{1}", key::ESC, key::ENTER));
    }
    // crossterm leaves keys that arrive together with a resize unread until more input comes, so focus reports follow.
    ui.resize(120, 40).command("zzzzzz").wait_until("every key is taken", |screen| {
        ui.keys("\x1b[I");
        screen.contains("no kind is called \"zzzzzz\"")
    });
    ui.keys(key::CTRL_C);
    assert_eq!(ui.exit_code(), 0);
    assert!(!String::from_utf8_lossy(&ui.output()).contains("\u{1b}]0;owned"));
}

#[test]
fn secret_values_never_reach_the_screen_or_the_editor() {
    let admin = Plane::shared().namespace("ui-secret");
    let secret = |value: &str| {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"password": value}})
            .to_string()
    };
    admin.feed("apply", &secret("hunter2"));
    admin.write("next.json", secret("hunter4"));
    let editor =
        admin.script("bin/editor", r#"cp "$1" seen; sed -i 's/^  name: s$/  name: s\n  labels: {a: b}/' "$1""#);
    let ui = admin.command("secret/s -f next.json").env("KUBE_EDITOR", editor).terminal(120, 40);
    ui.wait_for("● live").keys("2").wait_for("password: <masked");
    admin.feed("apply", &secret("hunter3"));
    ui.keys("4").wait_for(".data.password").keys("3").wait_for("next.json").wait_for(".data.password");
    ui.keys("e").wait_for("y commit").keys("y").wait_gone("y commit");
    eventually("the label is set", || admin.get("secret s")["metadata"]["labels"]["a"] == "b");
    assert_eq!(admin.get("secret s")["data"]["password"], "aHVudGVyMw==");
    let shown = String::from_utf8_lossy(&ui.output()).into_owned()
        + &std::fs::read_to_string(admin.home().join("seen")).unwrap();
    assert!(!shown.contains("hunter") && !shown.contains("aHVudGVy"));
}
