//! One user at one machine: credentials, a home folder, and the programs they run there.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::plane::programs;
use super::{Cmd, Request, Run, Terminal, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_kubectl-operand");

#[derive(Clone)]
pub(super) struct Endpoint {
    pub server: String,
    pub authority: Option<PathBuf>,
}

/// Programs start in the home folder and see nothing of the real user's environment.
pub struct Client {
    pub(super) endpoint: Endpoint,
    pub(super) token: String,
    /// The name by which the API server knows this user.
    pub user: String,
    pub namespace: String,
    home: PathBuf,
    /// A home outside any plane's folder is removed with the client.
    _scratch: Option<tempfile::TempDir>,
}

impl Client {
    pub(super) fn new(parent: &Path, endpoint: Endpoint, token: &str, namespace: &str) -> Self {
        let home = tempfile::Builder::new().prefix("home-").tempdir_in(parent).unwrap().keep();
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": endpoint.server, "certificate-authority": endpoint.authority}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}]});
        let client = Self {
            endpoint,
            token: token.into(),
            user: "admin".into(),
            namespace: namespace.into(),
            home,
            _scratch: None,
        };
        client.write(".kube/test-config", config.to_string());
        client
    }

    /// A user with no cluster: `KUBECONFIG` names a file that does not exist.
    pub fn offline() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let (home, endpoint) = (scratch.path().to_owned(), Endpoint { server: String::new(), authority: None });
        Self {
            endpoint,
            token: String::new(),
            user: String::new(),
            namespace: String::new(),
            home,
            _scratch: Some(scratch),
        }
    }

    /// The same user, with a new home, reaching the cluster at another address.
    pub(super) fn through(&self, server: String) -> Self {
        let authority = self.endpoint.authority.clone().filter(|_| server.starts_with("https"));
        let client = Self::new(&self.home, Endpoint { server, authority }, &self.token, &self.namespace);
        Self { user: self.user.clone(), ..client }
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A JSON file whose cluster, user and context are all called `test`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.home.join(".kube/test-config")
    }

    /// Writes a file below the home folder, where a relative path finds it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes an executable shell script, such as an editor or a login plugin.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        // Written by another process: a file that one of our threads holds open while another forks cannot be run.
        let path = self.home.join(name);
        let write =
            self.program("sh").args(["-c", r#"mkdir -p "${0%/*}" && cat >"$0" && chmod +x "$0""#]).args([&path]);
        write.stdin(format!("#!/bin/sh\n{body}\n")).run().ok();
        path
    }

    /// Any program, in this user's environment. Our binary is on its `PATH`, and so is `bin` in the home folder.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Cmd {
        let built = Path::new(BINARY).parent().unwrap();
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.home);
        command.env("PATH", format!("{}/bin:{}:{}", self.home.display(), built.display(), programs()));
        command.env("HOME", &self.home).env("KUBECONFIG", self.kubeconfig());
        command.env("LANG", "C.UTF-8").env("TERM", "xterm-256color").env("COLORTERM", "truecolor");
        // kubectl and Helm would spend a sixth of their short lives collecting garbage.
        command.env("GOGC", "1000");
        // Version managers' shims and coverage tools find their files through these.
        command.envs(std::env::vars_os().filter(|(name, _)| name == "PYENV_ROOT" || name == "LLVM_PROFILE_FILE"));
        Cmd::new(command)
    }

    /// Our binary with these arguments, to be adjusted before it runs.
    pub fn command(&self, words: &str) -> Cmd {
        self.program(BINARY).words(words)
    }

    #[track_caller]
    pub fn operand(&self, words: &str) -> Run {
        self.command(words).run()
    }

    /// Our binary where no cluster can be reached, reading an archive in this user's home.
    #[track_caller]
    pub fn offline_on(&self, archive: &str, words: &str) -> Run {
        self.command(words).args(["--from", archive]).env("KUBECONFIG", self.home.join("no-kubeconfig")).run()
    }

    /// `kubectl operand WORDS` in a terminal of 120 by 40.
    pub fn ui(&self, words: &str) -> Terminal {
        self.program("kubectl").args(["operand"]).words(words).terminal(120, 40)
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> Run {
        self.program("kubectl").words(words).run()
    }

    #[track_caller]
    pub fn helm(&self, words: &str) -> Run {
        self.program("helm").words(words).run()
    }

    /// `kubectl WORDS -f -`, which must succeed. Waits until the CRDs among the manifests are served.
    #[track_caller]
    pub fn feed(&self, words: &str, manifests: &str) {
        let fed = self.program("kubectl").words(words).words("-f - -o name").stdin(manifests).run().ok();
        for crd in
            fed.stdout.lines().filter_map(|line| line.strip_prefix("customresourcedefinition.apiextensions.k8s.io/"))
        {
            self.wait_until_served(crd);
        }
    }

    /// A server-side apply under this field manager.
    #[track_caller]
    pub fn apply(&self, manager: &str, manifests: &str) {
        // The server refuses an unknown field of an apply anyway, and kubectl would fetch OpenAPI to learn that.
        self.feed(&format!("apply --server-side --validate=false --field-manager {manager}"), manifests);
    }

    /// Waits until discovery lists the CRD's kind in every version that it serves.
    #[track_caller]
    pub fn wait_until_served(&self, crd: &str) {
        let spec =
            &self.api("GET", &format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}")).ok()["spec"];
        for version in spec["versions"].as_array().unwrap().iter().filter(|version| version["served"] == true) {
            let path = format!("/apis/{}/{}", spec["group"].as_str().unwrap(), version["name"].as_str().unwrap());
            eventually(&format!("{crd} is served"), || {
                self.api("GET", &path).send().body.contains(&spec["names"]["plural"].to_string())
            });
        }
    }

    /// `kubectl get WORDS` as JSON, with managedFields.
    #[track_caller]
    pub fn get(&self, words: &str) -> Value {
        self.kubectl(&format!("get {words} -o json --show-managed-fields")).ok().json()
    }

    /// One HTTP call. `{ns}` in the path stands for this user's namespace.
    pub fn api(&self, method: &str, path: &str) -> Request<'_> {
        Request::new(self, method, path.replace("{ns}", &self.namespace))
    }
}
