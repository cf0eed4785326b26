//! A failure from `tests/cases`, staged on a control plane of its own.

use serde::Deserialize;
use serde_json::Value;

use super::{Client, Cmd, Plane, Run, Tethered, tests_path};

/// A folder's `case.json`.
#[derive(Deserialize)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    /// What `why` is asked.
    pub args: Vec<String>,
    /// The accepted codes of the first finding. A healthy case has none.
    pub codes: Vec<String>,
    /// Its accepted objects, as `Kind/name`.
    pub object: Vec<String>,
    /// What it must name outside its evidence and its effects.
    pub mentions: Vec<String>,
    /// The oldest Kubernetes 1.x on which the failure can happen.
    #[serde(default, rename = "minMinor")]
    pub min_minor: u32,
}

impl Case {
    pub fn named(name: &str) -> Self {
        let text = std::fs::read_to_string(tests_path(&format!("cases/{name}/case.json"))).expect(name);
        Self { name: name.into(), ..serde_json::from_str(&text).expect(name) }
    }

    pub fn is_healthy(&self) -> bool {
        self.codes.is_empty()
    }

    /// Runs `setup`. The admin's home folder holds the files that it wrote, such as `operator.log`.
    #[track_caller]
    pub fn stage(&self, plane: &Plane) -> Client {
        let admin = plane.admin();
        admin.program("cp").args(["-R"]).args([tests_path(&format!("cases/{}/.", self.name))]).args(["."]).run().ok();
        self.script(&admin, "setup").run().ok();
        admin
    }

    /// Starts the case's `during` script, if it has one.
    pub fn during(&self, admin: &Client) -> Option<Tethered> {
        admin.home().join("during").exists().then(|| self.script(admin, "during").tether())
    }

    /// A case holds when the first warning or error has an accepted code and object and names all that it should,
    /// and the healthy neighbour `storefront` is not blamed. A healthy case holds when there is none.
    pub fn judge(&self, run: &Run) -> Result<(), String> {
        let report: Value = serde_json::from_str(&run.stdout).map_err(|_| "no JSON")?;
        let findings = report["findings"].as_array().ok_or("no findings list")?;
        let alarms: Vec<_> = findings.iter().filter(|finding| finding["severity"] != "info").collect();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let subject =
            |finding: &Value| format!("{}/{}", text(&finding["object"]["kind"]), text(&finding["object"]["name"]));
        match alarms.first() {
            None if self.is_healthy() => {}
            None => return Err("nothing found".into()),
            Some(first) if !self.codes.contains(&text(&first["code"])) || !self.object.contains(&subject(first)) => {
                return Err(format!("the first finding is {} on {}", first["code"], subject(first)));
            }
            Some(&first) => {
                let mut claim = first.clone();
                claim["evidence"].take();
                claim["effects"].take();
                if let Some(word) = self.mentions.iter().find(|word| !claim.to_string().contains(*word)) {
                    return Err(format!("does not name {word}"));
                }
            }
        }
        if alarms.iter().any(|finding| subject(finding).contains("storefront")) {
            return Err("blames the healthy neighbour".into());
        }
        let expected = i32::from(!alarms.is_empty());
        if run.code == expected { Ok(()) } else { Err(format!("exit {}, not {expected}", run.code)) }
    }

    fn script(&self, admin: &Client, name: &str) -> Cmd {
        admin.program("bash").args([name]).env("CASES_LIB", tests_path("cases/lib.sh"))
    }
}
