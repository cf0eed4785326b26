//! A real control plane on loopback, run by `tests/bin/control-plane`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use serde_json::json;

use super::client::Endpoint;
use super::{Client, Tethered, eventually, tests_path};

/// A `PATH` with the Kubernetes programs of the version that `K8S_VERSION` names.
pub(super) fn programs() -> &'static str {
    static PATH: LazyLock<Result<String, String>> =
        LazyLock::new(|| find(&std::env::var("K8S_VERSION").unwrap_or_default()));
    PATH.as_ref().unwrap_or_else(|advice| panic!("{advice}"))
}

/// The prefix, such as `/usr`, under which zsh, fish and bash-completion are installed.
pub fn shells() -> String {
    find("shells").unwrap_or_else(|advice| panic!("{advice}"))
}

fn find(what: &str) -> Result<String, String> {
    let found = Command::new(tests_path("bin/programs")).arg(what).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if found.status.success() { Ok(text(&found.stdout)) } else { Err(text(&found.stderr)) }
}

/// The minor version of the API server under test: 34 for 1.34.3.
pub fn server_minor() -> u32 {
    static MINOR: LazyLock<u32> = LazyLock::new(|| {
        let version = Command::new("kube-apiserver").arg("--version").env("PATH", programs()).output().unwrap();
        String::from_utf8_lossy(&version.stdout).split('.').nth(1).unwrap().parse().unwrap()
    });
    *MINOR
}

/// etcd, an API server and, unless left out, the controller manager. Dropping it ends them.
pub struct Plane {
    kubelet: OnceLock<Tethered>,
    _supervisor: Tethered,
    dir: PathBuf,
    endpoint: Endpoint,
}

#[derive(Default)]
pub struct Options {
    no_controllers: bool,
    flags: Vec<String>,
}

impl Options {
    pub fn no_controllers(mut self) -> Self {
        self.no_controllers = true;
        self
    }

    /// Adds a flag of the API server.
    pub fn flag(mut self, flag: String) -> Self {
        self.flags.push(flag);
        self
    }

    pub fn start(self) -> Plane {
        // Another process can take a port between its choice and its use.
        (0..3).find_map(|_| self.attempt()).expect("the control plane did not start")
    }

    fn attempt(&self) -> Option<Plane> {
        // Only the name is wanted: the supervisor makes and removes the folder.
        let dir = tempfile::Builder::new().prefix("operand-plane-").tempdir().unwrap().path().to_owned();
        let mut hold = control_plane("hold", &dir);
        hold.args(&self.flags).env("NO_CONTROLLERS", if self.no_controllers { "1" } else { "" });
        let mut supervisor = Tethered::start(hold);
        let kubeconfig = std::fs::read_to_string(supervisor.first_line()).ok()?;
        let server = kubeconfig.split('"').find(|text| text.starts_with("https://127.0.0.1:"))?.to_owned();
        let endpoint = Endpoint { server, authority: Some(dir.join("certs/apiserver.crt")) };
        let plane = Plane { kubelet: OnceLock::new(), _supervisor: supervisor, dir, endpoint };
        let admin = plane.admin();
        eventually("the default namespace exists", || {
            admin.api("GET", "/api/v1/namespaces/default").send().code == 200
        });
        Some(plane)
    }
}

fn control_plane(verb: &str, dir: &Path) -> Command {
    let mut command = Command::new(tests_path("bin/control-plane"));
    command.arg(verb).arg(dir).env("PATH", programs()).env_remove("K8S_BIN");
    // A fifth less time to start, for 100 MB more.
    command.env("GOGC", "400");
    command
}

impl Plane {
    /// The plane that all tests of this process share, with controllers and the stand-in kubelet.
    /// A test keeps to its own namespace and CRD group, and breaks nothing cluster-wide.
    pub fn shared() -> &'static Plane {
        static SHARED: LazyLock<Plane> = LazyLock::new(|| Plane::fresh().with_kubelet());
        &SHARED
    }

    /// A plane for one test, with controllers and no kubelet.
    pub fn fresh() -> Plane {
        Plane::options().start()
    }

    pub fn options() -> Options {
        Options::default()
    }

    /// Adds the stand-in kubelet, which marks Pods Ready and serves what [`Plane::log`] writes.
    pub fn with_kubelet(self) -> Self {
        self.kubelet.get_or_init(|| {
            let command = self.admin().program(tests_path("bin/stand-in-kubelet"));
            let mut kubelet = command.args([&self.dir, &self.dir.join("logs")]).tether();
            assert_eq!(kubelet.first_line(), "ready");
            kubelet
        });
        self
    }

    /// Appends whole lines to a container's log. `pod` may be a Deployment's name, and `container` may end in `.previous`.
    pub fn log(&self, namespace: &str, pod: &str, container: &str, lines: &str) {
        let folder = self.dir.join("logs").join(namespace).join(pod);
        std::fs::create_dir_all(&folder).unwrap();
        let file = std::fs::File::options().create(true).append(true).open(folder.join(format!("{container}.log")));
        writeln!(file.unwrap(), "{}", lines.trim_end_matches('\n')).unwrap();
    }

    /// The plane's own folder, which goes with it.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// A cluster admin with a new, empty home folder, in the namespace `default`.
    pub fn admin(&self) -> Client {
        Client::new(&self.dir, self.endpoint.clone(), "admin", "default")
    }

    /// A cluster admin in a new namespace of exactly this name.
    pub fn namespace(&self, name: &str) -> Client {
        let client = Client::new(&self.dir, self.endpoint.clone(), "admin", name);
        client.api("POST", "/api/v1/namespaces").body(json!({"metadata": {"name": name}})).ok();
        client
    }

    /// A new ServiceAccount with these RBAC rules (a YAML list) in `namespace` only.
    pub fn user_in(&self, namespace: &str, rules: &str) -> Client {
        self.user(namespace, "Role", rules)
    }

    /// A new ServiceAccount with these RBAC rules (a YAML list) everywhere. `namespace` is its default one.
    pub fn cluster_user(&self, namespace: &str, rules: &str) -> Client {
        self.user(namespace, "ClusterRole", rules)
    }

    /// The account, its role and its binding all bear [`Client::user`]'s last segment as their name.
    fn user(&self, namespace: &str, role: &str, rules: &str) -> Client {
        static USERS: AtomicUsize = AtomicUsize::new(0);
        let name = format!("user-{}", USERS.fetch_add(1, Ordering::Relaxed));
        let rules: serde_json::Value = serde_yaml::from_str(rules).unwrap();
        let (admin, metadata) = (self.admin(), json!({"name": name}));
        let scope = if role == "Role" { format!("/namespaces/{namespace}") } else { String::new() };
        let roles = format!("/apis/rbac.authorization.k8s.io/v1{scope}/{}", role.to_lowercase());
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        admin.api("POST", &accounts).body(json!({"metadata": metadata})).ok();
        admin.api("POST", &format!("{roles}s")).body(json!({"metadata": metadata, "rules": rules})).ok();
        let binding = json!({"metadata": metadata, "roleRef": {"kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}]});
        admin.api("POST", &format!("{roles}bindings")).body(binding).ok();
        let request = json!({"spec": {"expirationSeconds": 86400}});
        let token = admin.api("POST", &format!("{accounts}/{name}/token")).body(request).ok();
        let mut client =
            Client::new(&self.dir, self.endpoint.clone(), token["status"]["token"].as_str().unwrap(), namespace);
        client.user = format!("system:serviceaccount:{namespace}:{name}");
        if let Some(rule) = rules.get(0).filter(|rule| rule.get("resources").is_some()) {
            let (resource, sub) = rule["resources"][0].as_str().map(|r| r.split_once('/').unwrap_or((r, ""))).unwrap();
            let review = json!({"spec": {"resourceAttributes": {"namespace": namespace, "group": rule["apiGroups"][0],
                "resource": resource, "subresource": sub, "verb": rule["verbs"][0], "name": rule["resourceNames"][0]}}});
            let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            eventually("the new role is in force", || {
                client.api("POST", reviews).body(&review).ok()["status"]["allowed"] == true
            });
        }
        client
    }

    /// Kills the API server. Its data stays.
    pub fn stop_api(&self) {
        assert!(control_plane("stop-api", &self.dir).status().unwrap().success());
    }

    /// Starts the API server again, and waits until it is ready.
    pub fn start_api(&self) {
        assert!(control_plane("start-api", &self.dir).status().unwrap().success());
    }
}
