use super::stubs::Stub;
use super::{both_connect, configure, fails_in_one_line, server, with_map};
use crate::support::{Client, HttpProxy, TcpProxy};

/// No proxy is used for 127.0.0.1, so the server goes by another name for loopback.
fn rename_server(client: &Client) {
    let renamed = server(client).replace("127.0.0.1", "api.localhost");
    configure(client, |cluster, _| {
        (cluster["server"], cluster["tls-server-name"]) = (renamed.into(), "kubernetes".into())
    });
}

#[test]
fn odd_entries_of_no_proxy_are_passed_over() {
    let admin = with_map("connect-no-proxy");
    let proxy = Stub::proxy(&server(&admin));
    let url = format!("http://{}", proxy.address);
    let lists = [",127.0.0.1", "127.0.0.1,", "127.0.0.1,<local>"];
    for list in lists {
        both_connect(&admin, "", &[("HTTPS_PROXY", &url), ("NO_PROXY", list)]);
    }
    assert!(proxy.take().is_empty());
    rename_server(&admin);
    for list in lists {
        admin.command("tree cm/a").env("HTTPS_PROXY", &url).env("NO_PROXY", list).run().ok();
        assert!(!proxy.take().is_empty());
    }
}

#[test]
fn a_proxy_needs_no_scheme_and_may_have_a_password() {
    let admin = with_map("connect-proxy");
    let (proxy, dead) = (Stub::proxy(&server(&admin)), TcpProxy::start(&admin));
    rename_server(&admin);
    let through = |variable, prefix: &str| {
        both_connect(&admin, "", &[(variable, &format!("{prefix}{}", proxy.address))]);
        let asked = proxy.take();
        assert!(asked.len() >= 2);
        asked
    };
    assert!(through("HTTPS_PROXY", "").iter().all(|asked| asked.head.starts_with("CONNECT api.localhost:")));
    let asked = through("https_proxy", "anna:p%40ss@");
    assert!(asked.iter().all(|asked| asked.header("proxy-authorization") == Some("Basic YW5uYTpwQHNz")));
    let asked = through("HTTPS_PROXY", "socks5://anna:p%40ss@");
    assert!(asked.iter().all(|asked| asked.head == "SOCKS anna:p@ss api.localhost"));

    dead.cut();
    let dead = server(&dead.client).replace("https://", "anna:hunter2@");
    let run = admin.command("tree cm/a").env("HTTPS_PROXY", &dead).run().never_says("hunter2");
    fails_in_one_line(run, "through the proxy http://127.0.0.1:");
    configure(&admin, |cluster, _| cluster["proxy-url"] = format!("http://{}", proxy.address).into());
    both_connect(&admin, "", &[("HTTPS_PROXY", &dead), ("NO_PROXY", "*")]);
    assert!(proxy.take().len() >= 2);
}

#[test]
fn a_plain_request_goes_to_the_http_proxy_whole_and_without_the_token() {
    let plain = HttpProxy::start(&with_map("connect-plain"));
    let proxy = Stub::proxy(&server(&plain.client));
    configure(&plain.client, |cluster, _| cluster["proxy-url"] = format!("http://anna:p@{}", proxy.address).into());
    both_connect(&plain.client, "", &[]);
    let asked = proxy.take();
    assert!(asked.len() >= 2);
    for asked in asked {
        assert!(asked.head.starts_with("GET http://127.0.0.1:"), "{}", asked.head);
        assert_eq!(
            (asked.header("authorization"), asked.header("proxy-authorization")),
            (None, Some("Basic YW5uYTpw"))
        );
    }
}
