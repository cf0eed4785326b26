use serde_json::{Value, json};

use super::{both_connect, configure, fails_in_one_line, with_map};
use crate::support::{Client, Plane};

const VERSION: &str = "client.authentication.k8s.io/v1";

/// Makes the user log in through `bin/login`, which runs `script` and then prints `$token` in YAML.
fn with_plugin(client: &Client, mode: &str, script: &str) {
    let answer = format!("apiVersion: {VERSION}\nkind: ExecCredential\nstatus:\n  token: $token");
    client.script("bin/login", &format!("token=admin\n{script}\necho \"{answer}\""));
    configure(client, |_, user| {
        *user = json!({"exec": {"apiVersion": VERSION, "command": "login", "interactiveMode": mode}})
    });
}

fn read(client: &Client, name: &str) -> String {
    std::fs::read_to_string(client.home().join(name)).unwrap_or_default()
}

#[test]
fn a_login_plugin_runs_once_and_its_failure_is_told() {
    let admin = with_map("connect-exec");
    with_plugin(&admin, "Never", "echo run >>runs; [ -e expired ] && echo 'session over' >&2 && exit 1");
    admin.operand("tree cm/a").ok();
    assert_eq!(read(&admin, "runs"), "run\n");
    admin.write("expired", "");
    fails_in_one_line(admin.operand("tree cm/a"), "session over");
    configure(&admin, |_, user| {
        (user["exec"]["command"], user["exec"]["installHint"]) = ("absent".into(), "Get\nit".into())
    });
    fails_in_one_line(admin.operand("tree cm/a"), "cannot run the login plugin absent (Get it)");
}

#[test]
fn a_plugin_may_print_yaml_and_is_told_what_kubectl_tells_it() {
    let admin = with_map("connect-yaml");
    with_plugin(&admin, "IfAvailable", r#"echo "$KUBERNETES_EXEC_INFO" >>told"#);
    configure(&admin, |cluster, user| {
        cluster["extensions"] = json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]);
        (user["exec"]["provideClusterInfo"], user["exec"]["command"]) = (true.into(), "../bin/login".into());
    });
    both_connect(&admin, "", &[]);
    let told: Vec<Value> = serde_json::Deserializer::from_str(&read(&admin, "told")).into_iter().flatten().collect();
    assert_eq!(told[0], told[1]);
}

#[test]
fn kuberc_says_which_plugins_may_run() {
    let admin = with_map("connect-kuberc");
    with_plugin(&admin, "Never", "touch ran");
    let kuberc = |policy: &str| format!("apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n{policy}\n");
    let listing = |entry: &str| format!("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{entry}]");
    let namesake = admin.script("other/login", "");
    for policy in [
        listing("{command: sh}"),
        listing(&format!("{{command: {}}}", namesake.display())),
        listing(""),
        listing("{command: login"),
        "credentialPluginAllowlist: [{command: login}]".into(),
        "credentialPluginPolicy: denyall".into(),
        "credentialPluginPolicy: DenyAll".into(),
    ] {
        admin.write(".kube/kuberc", kuberc(&policy));
        fails_in_one_line(admin.operand("tree cm/a"), "does not let the login plugin");
    }
    admin.operand("__complete tree cm/").ok().never_says("cm/a");
    admin.operand("tree cm/a --token admin").ok();
    fails_in_one_line(admin.operand("tree cm/a --kuberc absent"), "cannot read absent");
    assert!(!admin.home().join("ran").exists());

    admin.command("tree cm/a").env("KUBERC", "off").run().ok();
    admin.command("tree cm/a").env("KUBECTL_KUBERC", "false").run().ok();
    let by_path = format!("{{command: {}/bin/login}}", admin.home().display());
    for policy in [listing("{command: sh}, {name: login}"), listing(&by_path), "defaults: []".into()] {
        admin.write("allowing", kuberc(&policy));
        admin.operand("tree cm/a --kuberc allowing").ok();
        admin.command("tree cm/a").env("KUBERC", "allowing").run().ok();
    }
}

#[test]
fn a_plugin_shows_its_code_even_when_it_may_not_read() {
    let admin = with_map("connect-code");
    with_plugin(&admin, "Never", "echo 'enter code 4711' >&2");
    let mut piped = admin.program("sh").args(["-c", "echo | kubectl operand tree cm/a"]).terminal(120, 40);
    piped.wait_for("enter code 4711").wait_for("ConfigMap a");
    assert_eq!(piped.exit_code(), 0);
}

#[test]
fn login_gives_the_plugin_the_terminal_and_takes_it_back() {
    let admin = with_map("connect-login");
    with_plugin(&admin, "IfAvailable", r#"echo run >>runs; printf 'token %s? ' "$(wc -l <runs)" >&2; read -r token"#);
    let ui = admin.ui("configmaps -v 6");
    ui.wait_for("token 1?").keys("admin\r").wait_for("live");
    ui.keys(":login\r").wait_for("token 2?").keys("wrong\r").wait_for("log in again");
    let runs = read(&admin, "runs").lines().count();
    ui.keys(":login\r").wait_for(&format!("token {}?", runs + 1)).keys("admin\r");
    Plane::shared().admin().kubectl("create configmap made-later -n connect-login").ok();
    ui.wait_for("made-later").wait_for("live");
    assert!(!ui.text().contains("200 OK"), "requests are printed over the screen");
}
