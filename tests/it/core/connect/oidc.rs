//! The issuer here takes each refresh token once, so a successor that is lost logs the user out.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::{Arc, Mutex};

use base64::prelude::*;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::certificates::{QUICK_KEY, certified};
use super::stubs::Stub;
use super::{config_map, configure, fails_in_one_line, kubeconfig, with_map};
use crate::support::{Client, Plane, eventually};

#[derive(Default)]
struct Issuer {
    /// The refresh token that it will take is `r` and this number.
    spent: usize,
    id_token: Option<String>,
    /// Whether it keeps its answers back.
    holding: bool,
    wants_client_in_form: bool,
}

struct Scene {
    anna: Client,
    issuer: Arc<Mutex<Issuer>>,
    stub: Stub,
}

fn token_expiring_in(seconds: i64) -> String {
    let claims = json!({"exp": Timestamp::now().as_second() + seconds});
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

impl Scene {
    /// A user whose id-token has expired.
    fn new(namespace: &str) -> Self {
        with_map(namespace);
        let anna =
            Plane::shared().user_in(namespace, "[{apiGroups: [''], resources: [configmaps], verbs: [get, list]}]");
        let token = kubeconfig(&anna)["users"][0]["user"]["token"].as_str().unwrap().to_owned();
        Self::of(anna, token)
    }

    fn of(anna: Client, id_token: String) -> Self {
        let issuer = Arc::new(Mutex::new(Issuer { id_token: Some(id_token), ..Issuer::default() }));
        let shared = issuer.clone();
        let stub = Stub::https(&anna, move |asked| {
            if asked.head.starts_with("GET /realm/.well-known/openid-configuration ") {
                return (200, json!({"token_endpoint": format!("https://{}/token", asked.header("host").unwrap())}));
            }
            let mut issuer = shared.lock().unwrap();
            let has = |pair: &str| asked.body.split('&').any(|given| given == pair);
            let knows_client = match issuer.wants_client_in_form {
                true => has("client_id=c") && has("client_secret=s%2B"),
                false => asked.header("authorization") == Some("Basic YzpzJTJC"),
            };
            if !knows_client || !has("grant_type=refresh_token") || !has(&format!("refresh_token=r{}", issuer.spent)) {
                return (400, json!({"error": "invalid_grant", "error_description": asked.body}));
            }
            issuer.spent += 1;
            let tokens = json!({"access_token": "a", "id_token": issuer.id_token, "refresh_token": format!("r{}", issuer.spent)});
            drop(issuer);
            eventually("the issuer may answer", || !shared.lock().unwrap().holding);
            (200, tokens)
        });
        let config = json!({"client-id": "c", "client-secret": "s+", "id-token": token_expiring_in(-1), "refresh-token": "r0",
            "idp-issuer-url": format!("https://{}/realm/", stub.address), "idp-certificate-authority": anna.home().join("stub.crt")});
        configure(&anna, |_, user| {
            user.as_object_mut().unwrap().remove("token");
            user["auth-provider"] = json!({"name": "oidc", "config": config});
        });
        Self { anna, issuer, stub }
    }

    fn set(&self, key: &str, value: impl Into<Value>) {
        configure(&self.anna, |_, user| user["auth-provider"]["config"][key] = value.into());
    }

    fn spent(&self) -> usize {
        self.issuer.lock().unwrap().spent
    }

    fn has_saved(&self, token: &str) -> bool {
        std::fs::read_to_string(self.anna.kubeconfig()).unwrap().contains(&format!("\"{token}\""))
    }

    #[track_caller]
    fn kubectl_can_still_refresh(&self) {
        let spent = self.spent();
        self.set("id-token", token_expiring_in(-1));
        self.anna.kubectl("get cm/a").ok();
        assert_eq!(self.spent(), spent + 1);
    }
}

#[test]
fn new_tokens_are_saved_where_the_user_is_defined_and_nothing_else_changes() {
    let scene = Scene::new("connect-oidc");
    let anna = &scene.anna;
    let mut config = kubeconfig(anna);
    let users = json!({"users": config["users"].take()});
    let old_token = users["users"][0]["user"]["auth-provider"]["config"]["id-token"].as_str().unwrap();
    let before = format!("# mine\nunknown: kept\n{}", serde_yaml::to_string(&users).unwrap());
    let (first, real, link) =
        (anna.write("first", config.to_string()), anna.write("real/users", &before), anna.home().join("link"));
    std::fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    let list = std::env::join_paths([&first, &link, &anna.write("shadowed", &before)]).unwrap();

    for _ in 0..2 {
        anna.command("tree cm/a").env("KUBECONFIG", &list).run().ok();
        assert_eq!(scene.spent(), 1);
    }
    let new_token = scene.issuer.lock().unwrap().id_token.clone().unwrap();
    let read = |name| std::fs::read_to_string(anna.home().join(name)).unwrap();
    assert_eq!(read("real/users"), before.replace(": r0", ": r1").replace(old_token, &new_token));
    assert_eq!((read("first"), read("shadowed")), (config.to_string(), before));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink() && !anna.home().join("link.lock").exists());
    anna.program("kubectl").words("get cm/a").env("KUBECONFIG", &list).run().ok();
}

#[test]
fn runs_at_once_spend_one_token_between_them() {
    let scene = Scene::new("connect-oidc-race");
    let runs: Vec<_> = (0..4).map(|_| scene.anna.command("tree cm/a").spawn()).collect();
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    assert_eq!(scene.stub.take().iter().filter(|asked| asked.head.starts_with("POST")).count(), 1);
    scene.kubectl_can_still_refresh();
}

#[test]
fn a_token_is_not_spent_if_its_successor_could_not_be_saved() {
    let scene = Scene::new("connect-oidc-kept");
    let (anna, file) = (&scene.anna, scene.anna.kubeconfig());
    std::fs::set_permissions(&file, Permissions::from_mode(0o400)).unwrap();
    fails_in_one_line(anna.operand("tree cm/a"), "read-only");
    std::fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    let piped = anna.program("sh").args(["-c", "cat $KUBECONFIG | kubectl-operand tree cm/a --kubeconfig /dev/stdin"]);
    fails_in_one_line(piped.run(), "read-only");
    let lock = anna.write(".kube/test-config.lock", "");
    fails_in_one_line(anna.operand("tree cm/a"), "is locked");
    std::fs::remove_file(lock).unwrap();
    anna.operand("tree cm/a --token admin").ok();
    assert_eq!(scene.spent(), 0);
    scene.kubectl_can_still_refresh();
    std::fs::set_permissions(&file, Permissions::from_mode(0o400)).unwrap();
    anna.operand("tree cm/a").ok();
}

#[test]
fn a_refresh_outlives_an_interrupt_and_keeps_what_was_written_meanwhile() {
    let scene = Scene::new("connect-oidc-signal");
    scene.issuer.lock().unwrap().holding = true;
    let mut terminal = scene.anna.command("tree cm/a").terminal(80, 24);
    eventually("the token is spent", || scene.spent() == 1);
    terminal.keys("\x03");
    assert_ne!(terminal.exit_code(), 0);
    drop(terminal);
    scene.anna.kubectl("config set-context meanwhile --cluster test").ok();
    scene.issuer.lock().unwrap().holding = false;
    eventually("the new token is saved", || {
        std::fs::read_to_string(scene.anna.kubeconfig()).unwrap().contains("refresh-token: r1")
    });
    scene.anna.kubectl("config get-contexts meanwhile").ok();
    scene.anna.kubectl("get cm/a").ok();
}

#[test]
fn an_open_ui_refreshes_and_saves_when_its_token_expires() {
    // The server goes by the certificate, so the id-token may expire when the test likes.
    let scene = Scene::of(certified(QUICK_KEY), token_expiring_in(13));
    let ui = scene.anna.ui("configmaps");
    ui.wait_for("live");
    scene.issuer.lock().unwrap().id_token = Some(token_expiring_in(3600));
    eventually("the second refresh is saved", || {
        ui.keys(":secrets\r").keys(":configmaps\r");
        scene.spent() >= 2 && scene.has_saved(scene.issuer.lock().unwrap().id_token.as_ref().unwrap())
    });
    scene.anna.apply("test", &config_map("after-refresh", json!({})).to_string());
    ui.wait_for("after-refresh");
    scene.kubectl_can_still_refresh();
}

#[test]
fn the_issuer_has_its_own_authority_and_its_own_failures() {
    let scene = Scene::new("connect-oidc-issuer");
    let anna = &scene.anna;
    scene.set("idp-certificate-authority", kubeconfig(anna)["clusters"][0]["cluster"]["certificate-authority"].clone());
    fails_in_one_line(anna.operand("tree cm/a").says("cannot ask the issuer"), "check idp-certificate-authority");
    scene.set(
        "idp-certificate-authority-data",
        BASE64_STANDARD.encode(std::fs::read(anna.home().join("stub.crt")).unwrap()),
    );

    scene.set("refresh-token", "hunter2");
    fails_in_one_line(anna.operand("tree cm/a").never_says("hunter2"), "refused (invalid_grant): log in again");
    scene.set("refresh-token", "r0");
    let id_token = scene.issuer.lock().unwrap().id_token.take();
    fails_in_one_line(anna.operand("tree cm/a"), "gave no id-token");
    assert!(scene.has_saved("r1"));

    *scene.issuer.lock().unwrap() = Issuer { spent: 1, id_token, holding: false, wants_client_in_form: true };
    configure(anna, |_, user| drop(user["auth-provider"]["config"].as_object_mut().unwrap().remove("id-token")));
    anna.operand("tree cm/a").ok();
    scene.kubectl_can_still_refresh();
}
