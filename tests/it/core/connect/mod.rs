//! Connecting wherever kubectl does. Where it can be, each setting is tried with kubectl too.

mod certificates;
mod flags;
mod oidc;
mod plugins;
mod proxies;
mod stubs;

use serde_json::{Value, json};

use super::{Shop, config_map, deployment};
use crate::support::{Client, HttpProxy, Plane, Run, TcpProxy};

fn kubeconfig(client: &Client) -> Value {
    serde_json::from_slice(&std::fs::read(client.kubeconfig()).unwrap()).unwrap()
}

/// Changes the client's kubeconfig, given its one cluster and its one user.
fn configure(client: &Client, change: impl FnOnce(&mut Value, &mut Value)) {
    let mut config = kubeconfig(client);
    let mut cluster = config["clusters"][0]["cluster"].take();
    change(&mut cluster, &mut config["users"][0]["user"]);
    config["clusters"][0]["cluster"] = cluster;
    std::fs::write(client.kubeconfig(), config.to_string()).unwrap();
}

fn server(client: &Client) -> String {
    kubeconfig(client)["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned()
}

/// We and kubectl both read the ConfigMap `a`.
#[track_caller]
fn both_connect(client: &Client, flags: &str, variables: &[(&str, &str)]) {
    for command in [client.command("fields cm/a"), client.program("kubectl").words("get cm/a -o yaml")] {
        let command = variables.iter().fold(command, |command, (name, value)| command.env(name, value));
        command.words(flags).run().ok().says("k: v");
    }
}

/// kubectl fails, and we say why.
#[track_caller]
fn both_fail(client: &Client, flags: &str, words: &str) {
    client.kubectl(&format!("get --raw /api {flags}")).exits(1);
    fails_in_one_line(client.operand(&format!("fields cm/a {flags}")), words);
}

fn with_map(namespace: &str) -> Client {
    let admin = Plane::shared().namespace(namespace);
    admin.apply("test", &config_map("a", json!({"k": "v"})).to_string());
    admin
}

#[track_caller]
fn fails_in_one_line(run: Run, words: &str) {
    let run = run.exits(2).says(words);
    assert_eq!((run.stdout.as_str(), run.stderr.lines().count()), ("", 1), "{}", run.stderr);
}

#[test]
fn each_way_of_not_connecting_gets_one_clear_line() {
    fails_in_one_line(Client::offline().operand("tree cm/a"), "no kubeconfig");
    let admin = with_map("connect-fails");
    fails_in_one_line(admin.operand("tree cm/a --token wrong"), "log in again");
    fails_in_one_line(admin.operand("tree cm/a --tls-server-name other.example.com"), "cannot trust");
    fails_in_one_line(admin.operand("tree cm/a --context tset"), "the nearest is \"test\"");
    fails_in_one_line(admin.operand("tree confgmap/a"), "did you mean configmap?");
    fails_in_one_line(admin.operand("tree cm/b"), "configmaps/b in namespace connect-fails not found");
    fails_in_one_line(admin.operand("cm"), "needs a terminal");
    let proxy = TcpProxy::start(&admin);
    proxy.cut();
    fails_in_one_line(proxy.client.operand("tree cm/a"), "cannot reach");
    proxy.restore();
    proxy.go_silent();
    fails_in_one_line(proxy.client.operand("tree cm/a --request-timeout 1s"), "no answer in 1 s");
    admin.write("broken", "users:\n- name: a\n  user: {token: hunter2\ncontexts: 3\n");
    fails_in_one_line(admin.operand("tree cm/a --kubeconfig broken").never_says("hunter2"), "not a valid kubeconfig");
}

#[test]
fn kubeconfigs_merge_as_they_do_for_kubectl() {
    let admin = with_map("connect-merge");
    let context = json!({"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "connect-merge"}});
    let first = admin.write(
        "first",
        json!({"apiVersion": "v1", "kind": "Config", "current-context": "", "contexts": [context]}).to_string(),
    );
    let mut second = kubeconfig(&admin);
    second["contexts"][0]["context"]["namespace"] = "loses".into();
    let list =
        std::env::join_paths([admin.home().join("absent"), first, admin.write("second", second.to_string())]).unwrap();
    admin.program("kubectl").words("get cm a").env("KUBECONFIG", &list).run().ok();
    // Loopback does not go through the environment's proxy, which here would refuse.
    let proxy = TcpProxy::start(&admin);
    proxy.cut();
    let dead = kubeconfig(&proxy.client)["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https", "http");
    admin.command("tree cm a").env("KUBECONFIG", &list).env("HTTPS_PROXY", dead).run().ok().says("ConfigMap a");
}

#[test]
fn empty_and_null_fields_are_not_set() {
    let admin = with_map("connect-empty");
    configure(&admin, |cluster, user| {
        for field in ["certificate-authority-data", "proxy-url", "tls-server-name"] {
            cluster[field] = "".into();
        }
        for field in ["tokenFile", "username", "password", "as", "client-certificate", "client-key-data"] {
            user[field] = "".into();
        }
        (user["exec"], user["as-groups"], cluster["extensions"]) = (Value::Null, Value::Null, Value::Null);
    });
    let mut config = kubeconfig(&admin);
    config["contexts"].as_array_mut().unwrap().push(json!({"name": "unfinished", "context": {"user": "test"}}));
    std::fs::write(admin.kubeconfig(), config.to_string()).unwrap();
    both_connect(&admin, "", &[]);
    admin.write("directive", format!("%YAML 1.1\n---\n{config}"));
    both_connect(&admin, "--kubeconfig directive", &[]);
    configure(&admin, |_, user| user["as-groups"] = "hunter2".into());
    both_fail(&admin, "", "as-groups of user \"test\" has the wrong type");
}

#[test]
fn a_token_file_wins_over_a_token_while_it_can_be_read() {
    let admin = with_map("connect-token-file");
    let file = admin.write(".kube/token", "admin\n");
    configure(&admin, |_, user| *user = json!({"token": "stale", "tokenFile": "token"}));
    both_connect(&admin, "", &[]);
    std::fs::remove_file(file).unwrap();
    configure(&admin, |_, user| user["token"] = "admin".into());
    both_connect(&admin, "", &[]);
    configure(&admin, |_, user| user["token"] = "".into());
    both_fail(&admin, "", "cannot read");
}

#[test]
fn a_server_without_a_scheme_is_asked_in_the_one_that_it_speaks() {
    let admin = with_map("connect-bare");
    let plain = HttpProxy::start(&admin);
    let address = server(&plain.client).replace("http://", "");
    both_connect(&admin, &format!("--server {address}"), &[]);
    configure(&plain.client, |cluster, _| cluster["server"] = address.into());
    both_connect(&plain.client, "", &[]);

    let address = server(&admin).replace("https://", "");
    admin.operand(&format!("tree cm/a --server {address}")).ok();
    configure(&admin, |cluster, _| cluster["server"] = address.into());
    admin.operand("tree cm/a").ok();
    for broken in ["https://", "/api", "https://anna:hunter2@127.0.0.1:port"] {
        configure(&admin, |cluster, _| cluster["server"] = broken.into());
        fails_in_one_line(admin.operand("tree cm/a").never_says("hunter2"), "cannot use the server's address");
    }
}

#[test]
fn impersonation_and_every_spelling_of_a_kind_work() {
    let shop = Shop::open("connect-names");
    shop.widget("w", json!({}));
    for target in
        ["widget.v1.connect-names.example.com/w", "Widget.connect-names w", "widgets.connect-names.example.com/w -A"]
    {
        shop.admin.operand(&format!("tree {target}")).ok().says("Widget w");
    }
    shop.admin
        .operand(&format!("fields {}/w --as nobody --as-group none", shop.widgets()))
        .exits(2)
        .says("User \"nobody\"");
}

#[test]
fn a_name_stays_a_name_in_urls() {
    let proxy = HttpProxy::start(&with_map("connect-urls"));
    for name in ["a?watch=1", "..", "a,metadata.name=a", "a%00"] {
        proxy.client.command("fields cm").args([name]).run().exits(2);
    }
    assert!(proxy.requests().iter().all(|request| !request.is_watch() && !request.path.contains("/..")));
}
