use base64::prelude::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::Credentials;
use crate::model::object::{encoding, secret};

/// Stands for the credential in the samples.
const LEAK: &str = "Hunter_2x";

fn masked(text: &str) -> String {
    Credentials::default().masked(text).into_owned()
}

fn masked_value(mut value: Value) -> Value {
    Credentials::default().mask(&mut value);
    value
}

fn escaped(text: &str) -> String {
    format!("level=error err={} after", Value::from(text))
}

#[test]
fn a_credential_in_a_text_is_masked_however_often_it_is_escaped() {
    let mask = secret::mask_for(LEAK.as_bytes());
    for sample in [
        "dial postgres://app:LEAK@db:5432/orders failed",
        "redis://:LEAK@cache:6379,redis://:LEAK@other",
        "clone https://LEAK@git.example.com/a.git",
        "app:LEAK@tcp(db:3306)/orders",
        "jdbc:oracle:thin:app/LEAK@db",
        "jdbc:postgresql://db/orders?user=app&password=LEAK&ssl=true",
        "Server=db;User Id=app;Password=LEAK;Encrypt=true",
        "host=db password=LEAK dbname=orders",
        "host=db password='LEAK' dbname=orders",
        "db:\n  user: app\n  password: LEAK\n  port: 1",
        "db:\n  apiKey: \"LEAK\" # ours\n",
        "key:\n  privateKey: |\n    LEAK\n  port: 1",
        "db:\n  passwords:\n    - LEAK\n  port: 1",
        "port=1\nSTRIPE_KEY=LEAK\n",
        "[db]\npassword = LEAK\nport = 1",
        "spring.datasource.password=LEAK\nport=1",
        "port 6379\nrequirepass LEAK\n",
        "<user>app</user><password>LEAK</password>",
        "<property name=\"db.password\" value=\"LEAK\"/>",
        "export PGPASSWORD=LEAK && psql",
        "run --db-password LEAK --verbose",
        "run --token=LEAK --verbose",
        "args: [\"--password\", \"LEAK\"]",
        "args:\n- --password\n- LEAK\n",
        "mysql -h db -u app -pLEAK orders",
        "redis-cli -a LEAK ping",
        "curl -s -u app:LEAK http://x",
        "CREATE USER app WITH PASSWORD 'LEAK';",
        "CREATE USER app IDENTIFIED BY 'LEAK';",
        "sent Authorization: Bearer LEAK to it",
        "{\"user\":\"app\",\"clientSecret\":\"LEAK\",\"port\":1}",
        "{'user': 'app', 'token': b'LEAK'}",
        "map[password:LEAK user:app]",
        "&Config{User:app, AccessToken:LEAK}",
        "{\"name\":\"DB_PASSWORD\",\"value\":\"LEAK\"}",
        "core.EnvVar{Name:\"API_TOKEN\", Value:\"LEAK\", ValueFrom:nil}",
        "- name: DB_PASSWORD\n  value: LEAK\n- name: PORT",
        "  \t{\n  \t\tName:  \"DB_PASSWORD\",\n- \t\tValue: \"LEAK\",\n+ \t\tValue: \"LEAK\",\n",
        "env[name=DB_PASSWORD].value: \"LEAK\"",
        "spec.password: Invalid value: \"LEAK\": too short",
        "login failed for app with password: LEAK (try 3)",
        "login failed with password LEAK for app",
        "<password replace=\"1\">LEAK</password>",
        "<password><![CDATA[LEAK]]></password>",
        "<name>jdo.ConnectionPassword</name>\n  <value>LEAK</value>",
        "define('DB_PASSWORD', 'LEAK');",
        "SET PASSWORD FOR app = PASSWORD('LEAK');",
        "port=1\nother.password:LEAK\n",
        "password = \"\"\"LEAK\"\"\"",
        "[OUTPUT]\n  Splunk_Token LEAK\n  Shared_Key   LEAK\n  api_key LEAK\n  client_secret LEAK\n",
        "db:\n  passwords:\n    admin: LEAK\n  port: 1",
        "user default on >LEAK ~* +@all",
        "sentinel auth-pass main LEAK",
        "PlainLoginModule required user_alice=\"LEAK\";",
        "https://a.example/c?sv=1&sig=LEAK&se=2",
        "sqlcmd -U sa -P LEAK && ldapsearch -D cn=a -w LEAK",
        "env[name=\"DB_PASSWORD\"].value: Invalid value: \"LEAK\": too short",
    ] {
        let (mut text, mut expected) = (sample.replace("LEAK", LEAK), sample.replace("LEAK", &mask));
        for _ in 0..3 {
            assert_eq!(masked(&text), expected);
            assert_eq!(masked(&expected), expected);
            (text, expected) = (escaped(&text), escaped(&expected));
        }
    }
}

#[test]
fn a_credential_with_odd_characters_is_masked_whole() {
    let mask = regex::Regex::new("<masked [0-9a-f]{12}>").unwrap();
    for (text, rest) in [
        ("postgres://app:a/b@c#d@db/x", "postgres://app:@db/x"),
        ("password: two words, one \"quote\"\nport: 1", "password: \nport: 1"),
        (r#"{"password":"a\"b\\","port":1}"#, r#"{"password":"","port":1}"#),
        ("password: 'it''s'", "password: ''"),
        ("a=b;Pwd=two words;c=d", "a=b;Pwd=;c=d"),
        ("map[password:[104 117] a:b]", "map[password:[] a:b]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA", "-----BEGIN RSA PRIVATE KEY----------END RSA"),
        ("cannot patch secret db: {\"data\":{\"a\":\"eA==\"}}", "cannot patch secret db: {\"data\":{}}"),
    ] {
        assert_eq!(mask.replace_all(&masked(text), ""), rest);
    }
}

#[test]
fn errors_and_references_stay_readable() {
    for text in [
        "failed to get token: connection refused",
        "cannot refresh token: Post \"https://login:8443/a@b\": EOF",
        "invalid password: must be longer",
        "failed to get secret db-password: secrets \"db-password\" not found",
        "couldn't find key password in Secret shop/db",
        "password authentication failed for user \"app\"",
        "spec.password: Required value",
        ".spec.password: field not declared in schema",
        "User \"system:serviceaccount:vault-token:reader\" cannot get resource \"secrets\"",
        "pull registry.example.com:5000/vault-token:1.2@sha256:12ab34",
        "oci://registry/app:1@sha256:12ab34 ssh://git@example.com/a",
        "secrets \"db-login\" not found secret=\"db-login\" key=\"shop/main\"",
        ".env[name=\"DB_PASSWORD\"].value: expected string, got …",
        ".env[name=\"DB_PASSWORD\"].value is invalid: expected string, got …",
        "unexpected token \"}\" in it",
        "--password-file=/etc/db/password --token-ttl 10m --secret-name db --use-token --verbose",
        "password: ${DB_PASSWORD}\ntoken: $(TOKEN)\nproxy_pass http://app;\nsecretName: Db\nusePassword: true",
        "Basic authentication failed",
    ] {
        assert_eq!(masked(text), text);
    }
}

#[test]
fn values_under_a_credentials_key_are_masked_also_in_copies() {
    let spec = json!({
        "adminPassword": LEAK, "auth": {"existingSecret": "", "token": LEAK}, "secretKey": LEAK, "secret": LEAK, "apiKeys": [LEAK],
        "passwords": {"alice": LEAK}, "password": {"value": LEAK}, "encryption": {"key": LEAK},
        "env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": LEAK}, {"name": "JWT_SECRET", "value": LEAK}],
        "command": ["mysql"], "args": ["--api-key", LEAK, format!("-p{LEAK}"), format!("--db.pass={LEAK}")],
        "rootPassword": {"admin": LEAK}, "credentials": {"admin": LEAK, "key": LEAK}, "secretEnv": {"DB": LEAK},
        "template": {"stringData": {"db": LEAK}}, "passcode": LEAK, "secretId": LEAK, "tokenAdmin": LEAK,
        "params": [{"name": "password", "default": LEAK}, {"parameter": "password", "value": LEAK},
            {"name": "db-password", "values": [LEAK]}],
        "patch": [{"op": "add", "path": "/spec/password", "value": LEAK}],
    });
    for (key, value) in spec.as_object().unwrap().iter().filter(|(key, _)| *key != "command") {
        let part = json!({"command": spec["command"], key: value});
        let expected = part.to_string().replace(LEAK, &secret::mask_for(LEAK.as_bytes()));
        assert_eq!(masked_value(part.clone()).to_string(), expected);
        for copy in [part.to_string(), encoding::pack(&part).unwrap(), BASE64_STANDARD.encode(part.to_string())] {
            assert_eq!(masked_value(json!({"copy": copy}))["copy"], expected);
        }
    }
    let chart = json!({"auth": {"existingSecret": "db", "password": "my-password"}});
    assert!(!masked_value(chart).to_string().contains("my-password"));
    let pins = masked_value(json!([{"password": 123_456}, {"password": "123456"}, {"password": "123457"}]));
    assert!(pins[0] == pins[1] && pins[1] != pins[2]);
}

#[test]
fn a_value_that_only_looks_like_a_name_is_masked() {
    for (key, value) in [
        ("credentials", "swordfish"),
        ("adminSecret", "hunter2abc"),
        ("auth", "s3cr3t-pass.1"),
        ("token", "123456"),
        ("password", "$UPPER1"),
    ] {
        assert_eq!(masked_value(json!({key: value}))[key], secret::mask_for(value.as_bytes()));
    }
}

#[test]
fn a_file_whose_credential_cannot_be_told_is_masked_whole() {
    let wrapped = BASE64_STANDARD.encode(format!("some: thing\npassword: {LEAK}\n"));
    let object = masked_value(json!({
        "data": {
            "table": format!("passwords:\n  admin: {LEAK}\n"),
            "env": format!("- value: {LEAK}\n  name: DB_PASSWORD\n"),
            "lisp": format!("(setq secret '{LEAK})"),
            "users": format!("\"app\" \"{LEAK}\"\n"),
            "wrapped": format!("{}\n{}\n", &wrapped[..20], &wrapped[20..]),
        },
        "binaryData": {"latin": BASE64_STANDARD.encode([b"x=\xff\nlogin=", LEAK.as_bytes()].concat())},
    }));
    for file in ["data", "binaryData"].iter().flat_map(|field| object[field].as_object().unwrap().values()) {
        assert!(secret::is_masked(file.as_str().unwrap()), "{file}");
    }
    // Alone, since one file's credential is known in the next.
    let alone = masked_value(json!({"config": format!("passwords:\n  admin: {LEAK}\n")}));
    assert!(!format!("{object}{alone}").contains(LEAK));
    let error = json!({"status": {"message": "cannot log in:\nthe password has expired"}});
    assert_eq!(masked_value(error.clone()), error);
}

#[test]
fn references_settings_and_schemas_are_no_credentials() {
    let object = json!({
        "secretName": "db", "existingSecret": "db-login", "tlsSecret": "wildcard2", "credentials": "db",
        "labels": {"auth": "required"}, "secret": {"secretName": "db", "items": [{"key": "a", "path": "b"}]},
        "passwordSecretRef": {"name": "db", "key": "password"}, "tokenFile": "Token.txt", "passwordKey": "PW",
        "passwordSecret": {"secretName": "db", "password": "db-pw"}, "passwordSecretKey": "PW",
        "data": [{"secretKey": "db-pw", "remoteRef": {"key": "db"}}], "imagePullSecrets": [{"name": "pull"}],
        "automountServiceAccountToken": false, "usePassword": "true", "maxTokens": 4096, "passwordLength": "16",
        "serviceAccountToken": {"path": "token", "audience": "Vault"}, "topologyKey": "Zone", "password": "",
        "files": {"ca.crt": "AAPwBB+CC\nDD/EEPwFF\n", "run.sh": "set -e\nlogin $DB_PASSWORD /run/secrets/token\n"},
        "env": [{"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
            {"name": "PASSWORD_FILE", "value": "pw.txt"}, {"name": "TLS_SECRET", "value": "shop-tls"}],
        "openAPIV3Schema": {"properties": {"password": {"type": "string", "description": "password: Of_the_admin"}}},
    });
    let mut credentials = Credentials::default();
    credentials.learn(object.clone());
    assert!(!credentials.mask(&mut object.clone()));
}

#[test]
fn a_known_credential_is_masked_where_it_stands_bare() {
    let mut credentials = Credentials::default();
    credentials.learn(json!({"kind": "Secret", "metadata": {"name": "orders-database"},
        "stringData": {"a": "p@ss/Word-of-ours", "b": "orders-database", "username": "Shop_admin", "c": "sunshine", "d": "secret"}}));
    let mask = secret::mask_for(b"p@ss/Word-of-ours");
    for spelling in ["p@ss/Word-of-ours", "p%40ss%2FWord%2Dof%2Dours", &BASE64_STANDARD.encode("p@ss/Word-of-ours")] {
        assert_eq!(credentials.masked(&format!("{spelling} is wrong")), format!("{mask} is wrong"));
    }
    assert_eq!(credentials.masked("as app/sunshine"), format!("as app/{}", secret::mask_for(b"sunshine")));
    credentials.learn(json!({"auth": "simple", "note": "wrong password: expired"}));
    let public = "Shop_admin has no sunshines at orders-database: its simple secret expired";
    assert_eq!(credentials.masked(public), public);
    assert_eq!(credentials.masked_sentence("is p@ss/W … f-ours.", &[]), format!("is {mask} … {mask}."));
    let changed = credentials.masked_sentence("from \"old\" to \"new\"", &[".spec.env[name=PASSWORD].value".into()]);
    assert_eq!(changed, format!("from \"{}\" to \"{}\"", secret::mask_for(b"old"), secret::mask_for(b"new")));
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn no_text_makes_it_panic(parts in prop::collection::vec(prop::sample::select(vec![
        "password", "token", "Secret", "kind: ", "data:", "name", "value", ":", "=", " ", "\"", "'", "\\", "\\n", "\n",
        "://", "@", "é", "…", " … ", "{", "}", "[", "]", "|", "-", "--", "<", ">", "Ab_cdef",
    ]), 0..24)) {
        let (text, mut credentials) = (parts.concat(), Credentials::default());
        credentials.masked_sentence(&text, &["password".into()]);
        let safe = masked(&format!("{text}\nx://a:{LEAK}@b"));
        prop_assert!(!safe.contains(LEAK));
    }
}
