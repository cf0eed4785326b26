use serde_json::json;

use super::stubs::Stub;
use super::{both_connect, both_fail, config_map, configure, deployment, kubeconfig, server, with_map};
use crate::support::Client;

#[test]
fn every_global_flag_of_kubectl_is_taken() {
    let client = Client::offline();
    let listed = client.kubectl("options").ok();
    let flag = regex::Regex::new(r"(?m)^ +(?:-\w, )?(--[\w-]+)=(.*):$").unwrap();
    let value = |default| match default {
        "false" => "",
        "0" | "'0'" => "=0",
        _ => "=a=b",
    };
    let text = listed.stdout + &listed.stderr;
    let flags =
        flag.captures_iter(&text).map(|found| format!("{}{}", &found[1], value(found.get(2).unwrap().as_str())));
    let flags: Vec<_> = flags.collect();
    assert!(flags.len() > 20, "{text}");
    client.command("--demo tree ringstore/orders").args(&flags).words("-n data -v 2 -v=3 -v4").run().ok();
}

#[test]
fn flags_may_be_empty_or_repeated_and_may_stand_for_the_whole_kubeconfig() {
    let admin = with_map("connect-flags");
    both_connect(&admin, "--kubeconfig= --context '' --user= --cluster= --token= --server= --as= -n ''", &[]);
    both_connect(&admin, "--context absent --context test -n absent -n connect-flags --disable-compression=T", &[]);
    let authority = kubeconfig(&admin)["clusters"][0]["cluster"]["certificate-authority"].clone();
    let flags = format!("-s {} --token admin --certificate-authority {authority} -n connect-flags", server(&admin));
    both_connect(&admin, &flags, &[("KUBECONFIG", "absent")]);
    configure(&admin, |_, user| {
        *user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"}})
    });
    both_connect(&admin, "--token admin", &[]);
    both_fail(&admin, "--token admin --as-group wheel", "need --as");

    let shown = admin.operand("tree cm/a --token admin -v 6").ok().says("/api/v1/namespaces/connect-flags/configmaps");
    shown.says("200 OK in").never_says("admin");
    assert_eq!(admin.operand("tree cm/a --token admin -v 5").ok().stderr, "");
}

#[test]
fn flags_shape_the_request() {
    let admin = with_map("connect-headers");
    // Each run has a stub of its own, since a request that it gave up on may be logged after it has ended.
    let sent = |flags: &str| {
        let stub = Stub::https(&admin, |_| (403, json!({})));
        let proxy = Stub::proxy(&stub.address.to_string());
        configure(&admin, |cluster, user| {
            *cluster = json!({"server": format!("https://{}", stub.address), "certificate-authority": "../stub.crt",
                "proxy-url": format!("http://{}", proxy.address)});
            *user = json!({"username": "anna", "password": "old"});
        });
        let flags = flags.replace("STUB", &stub.address.to_string());
        admin.operand(&format!("tree cm/a {flags}")).exits(2).never_says("hunter2");
        stub.take().remove(0)
    };
    assert_eq!(sent("").header("accept-encoding"), Some("gzip"));
    assert_eq!(sent("--disable-compression").header("accept-encoding"), None);
    assert_eq!(sent("--username bob --password hunter2").header("authorization"), Some("Basic Ym9iOmh1bnRlcjI="));
    assert_eq!(sent("--token t").header("authorization"), Some("Bearer t"));
    let in_url = "--server https://bob:hunter2@STUB";
    assert_eq!(sent(in_url).header("authorization"), Some("Basic Ym9iOmh1bnRlcjI="));
    let head = sent("--as bob --as-uid 7 --as-user-extra a/b=1 --as-user-extra a/b=x=2").head;
    for line in ["user: bob", "uid: 7", "extra-a%2fb: 1", "extra-a%2fb: x=2"] {
        assert!(head.contains(&format!("impersonate-{line}\r\n")), "{head}");
    }
}

#[test]
fn warnings_as_errors_refuses_a_write_before_it_is_made() {
    let admin = with_map("connect-warnings");
    let mut warned = deployment("web", json!({}));
    warned["spec"]["template"]["spec"]["nodeSelector"] = json!({"beta.kubernetes.io/os": "linux"});
    admin.write("warned.json", warned.to_string());
    admin.write("quiet.json", config_map("b", json!({})).to_string());
    let apply = |words: &str| admin.operand(&format!("apply --yes --watch-after 0 -f {words}"));
    apply("warned.json --warnings-as-errors").exits(2).says("deprecated");
    admin.kubectl("get deployment web").exits(1);
    apply("quiet.json --warnings-as-errors").ok();
    apply("warned.json").ok();
}
