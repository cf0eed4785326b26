use std::sync::LazyLock;

use base64::prelude::*;
use serde_json::json;

use super::stubs::{P256, self_signed};
use super::{both_connect, both_fail, config_map, configure, kubeconfig};
use crate::support::{Client, Plane};

const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";

/// A plane that takes the client certificates of `ca`, and has a certificate for each of several names.
struct Authority {
    plane: Plane,
    files: Client,
}

static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| {
    let files = Plane::shared().admin();
    let openssl = |words: &str| files.program("openssl").words(words).run().ok();
    self_signed(&files, "ca", P521, "DNS:ca");
    self_signed(&files, "own", P256, "DNS:own.test");
    let mut options = Plane::options().no_controllers();
    for name in ["sha256", "sha512", "expired"] {
        files.write("names", format!("subjectAltName=DNS:{name}.test"));
        openssl(&format!("req -new -nodes -newkey {P521} -subj /CN={name} -keyout {name}.key -out csr"));
        let terms = if name == "expired" { "-days 0".to_owned() } else { format!("-days 1 -{name}") };
        openssl(&format!(
            "x509 -req -in csr -CA ca.crt -CAkey ca.key -set_serial 1 -extfile names {terms} -out {name}.crt"
        ));
    }
    let home = files.home().display();
    for name in ["own", "sha256", "sha512", "expired"] {
        options =
            options.flag(format!("--tls-sni-cert-key={home}/{name}.crt,{home}/{name}.key:{name}.test,not-{name}.test"));
    }
    let plane = options.flag(format!("--client-ca-file={home}/ca.crt")).start();
    plane.admin().apply("test", &config_map("a", json!({"k": "v"})).to_string());
    Authority { plane, files }
});

/// An admin whose only credentials are `client.key`, which `make_key` writes, and a version 1 `client.crt`.
pub fn certified(make_key: &str) -> Client {
    let (anna, ca) = (AUTHORITY.plane.admin(), AUTHORITY.files.home().display());
    let openssl = |words: &str| anna.program("openssl").words(words).run();
    openssl(make_key).ok();
    openssl("req -new -key client.key -subj /O=system:masters/CN=anna -out csr").ok();
    let sign = format!("-in csr -CA {ca}/ca.crt -CAkey {ca}/ca.key -set_serial 2 -days 1 -out client.crt");
    // OpenSSL makes version 1 by default before 3.2, and with -x509v1 since.
    if openssl(&format!("req -x509v1 -config /dev/null {sign}")).code != 0 {
        openssl(&format!("x509 -req {sign}")).ok();
    }
    openssl("x509 -in client.crt -noout -text").says("Version: 1 ");
    configure(&anna, |_, user| *user = json!({"client-certificate": "../client.crt", "client-key": "../client.key"}));
    anna
}

pub const QUICK_KEY: &str = "ecparam -genkey -name prime256v1 -out client.key";

#[test]
fn version_1_client_certificates_work_with_every_kind_of_key() {
    for make_key in [
        QUICK_KEY,
        "genrsa -out client.key 2048",
        "ecparam -genkey -name secp384r1 -out client.key",
        "ecparam -genkey -name secp521r1 -out client.key",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521 -out client.key",
        "genpkey -algorithm ed25519 -out client.key",
    ] {
        both_connect(&certified(make_key), "", &[]);
    }
}

#[test]
fn a_certificate_may_come_from_flags_from_data_or_from_a_plugin() {
    let anna = certified(QUICK_KEY);
    let [certificate, key] =
        ["client.crt", "client.key"].map(|name| std::fs::read_to_string(anna.home().join(name)).unwrap());
    let wrapped = |pem: &str| BASE64_STANDARD.encode(pem).replace("LS0t", "LS0t\n");
    configure(&anna, |_, user| {
        *user = json!({"client-certificate-data": wrapped(&certificate), "client-key-data": wrapped(&key)})
    });
    both_connect(&anna, "", &[]);

    let version = "client.authentication.k8s.io/v1beta1";
    let status = json!({"clientCertificateData": certificate, "clientKeyData": key});
    anna.write("answer", json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string());
    configure(&anna, |_, user| *user = json!({"exec": {"apiVersion": version, "command": "cat", "args": ["answer"]}}));
    both_connect(&anna, "", &[]);

    configure(&anna, |_, user| *user = json!({"token": "wrong"}));
    both_connect(&anna, "--client-certificate client.crt --client-key client.key", &[]);
    both_fail(&anna, "--client-certificate client.crt", "without a client-key");
    both_fail(&anna, "--client-certificate client.crt --client-key client.crt", "key is not in PEM");
    let other = AUTHORITY.files.home().join("own.crt");
    both_fail(&anna, &format!("--client-certificate {} --client-key client.key", other.display()), "does not belong");
}

#[test]
fn a_client_certificate_makes_the_login_plugin_needless() {
    let anna = certified(QUICK_KEY);
    let plugin = anna.script("bin/login", "touch ran; exit 1");
    configure(&anna, |_, user| {
        user["exec"] = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": plugin})
    });
    both_connect(&anna, "", &[]);
    assert!(!anna.home().join("ran").exists());
}

#[test]
fn a_server_is_trusted_when_kubectl_trusts_it() {
    let (admin, files) = (AUTHORITY.plane.admin(), AUTHORITY.files.home().display());
    let flags =
        |authority, name| format!("--certificate-authority {files}/{authority}.crt --tls-server-name {name}.test");
    for (authority, name) in [("ca", "sha256"), ("ca", "sha512"), ("own", "own"), ("sha256", "sha256")] {
        both_connect(&admin, &flags(authority, name), &[]);
    }
    for (authority, name) in
        [("own", "sha256"), ("ca", "own"), ("own", "not-own"), ("ca", "expired"), ("expired", "expired")]
    {
        both_fail(&admin, &flags(authority, name), "cannot trust");
    }
    both_connect(&admin, "--insecure-skip-tls-verify --tls-server-name own.test", &[]);

    let authority = kubeconfig(&admin)["clusters"][0]["cluster"]["certificate-authority"].clone();
    configure(&admin, |cluster, _| cluster["certificate-authority"] = "".into());
    both_connect(&admin, "", &[("SSL_CERT_FILE", authority.as_str().unwrap())]);
    configure(&admin, |cluster, _| cluster["insecure-skip-tls-verify"] = true.into());
    both_connect(&admin, "", &[("SSL_CERT_FILE", "absent"), ("SSL_CERT_DIR", "absent")]);
    both_fail(&admin, &flags("ca", "own"), "cannot trust");
}
