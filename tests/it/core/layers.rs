use std::collections::HashMap;
use std::path::Path;

use regex::Regex;

const PURE: &[&str] = &["tokio", "ratatui", "crossterm", "http"];

/// Each folder's modules, in the order in which they may import each other, and the crates that they must not know.
const LAYERS: &[(&str, &str, &[&str])] = &[
    ("model", "text project object yaml fields schema refusal", PURE),
    (
        "analysis",
        "store definitions logs diff manifests projects family desired timeline plan finding drift diagnose",
        PURE,
    ),
    ("io", "config journal archive saved_log cluster", &["ratatui", "crossterm"]),
    ("ui", "present", PURE),
    ("ui", "tui", &["http"]),
    ("ui", "cli", &["http", "ratatui"]),
];

/// Each Rust file, by its path below `src`.
fn sources() -> Vec<(String, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let paths = walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: &Path| {
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap().replace('\\', "/");
        (name, std::fs::read_to_string(path).unwrap())
    };
    let files: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|end| end == "rs")).map(|path| read(&path)).collect();
    assert!(files.len() > 50);
    files
}

#[test]
fn a_module_imports_only_those_before_it() {
    let modules =
        LAYERS.iter().flat_map(|(layer, names, crates)| names.split(' ').map(move |name| (*layer, name, *crates)));
    let modules: Vec<_> = modules.collect();
    let mut forbidden = HashMap::new();
    for (index, (layer, name, crates)) in modules.iter().enumerate() {
        let later =
            modules[index + 1..].iter().map(|(layer, name, _)| format!(r"crate::{layer}::(\{{[^;]*\b)?{name}\b"));
        let foreign = crates.iter().map(|name| format!(r"(^|[^:\w]){name}::"));
        forbidden.insert((*layer, *name), Regex::new(&later.chain(foreign).collect::<Vec<_>>().join("|")).unwrap());
    }
    for (path, text) in sources() {
        let [layer, module, ..] = path.trim_end_matches(".rs").split('/').collect::<Vec<_>>()[..] else { continue };
        if module != "mod" {
            let pattern = forbidden.get(&(layer, module)).unwrap_or_else(|| panic!("{path} is in no layer"));
            assert_eq!(pattern.find(&text).map(|found| found.as_str()), None, "in {path}");
        }
    }
}

#[test]
fn no_two_types_share_a_name() {
    let definition = Regex::new(r"(?m)^(?:pub(?:\([a-z: ]+\))? )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut homes = HashMap::new();
    let mut shared = Vec::new();
    for (path, text) in sources() {
        for found in definition.captures_iter(&text) {
            // One file may define a type once for each platform.
            if let Some(other) = homes.insert(found[1].to_owned(), path.clone()).filter(|other| *other != path) {
                shared.push(format!("{} in {other} and {path}", &found[1]));
            }
        }
    }
    assert_eq!(shared, Vec::<String>::new());
}

/// Where the code of a project that needs some may spell its name and its keys. Others may call that code.
const PLACES: &[(&str, &[&str])] = &[
    // Secret values are masked as an object is decoded, and whatever any file says.
    (
        "helm",
        &[
            "analysis/projects/helm/",
            "faults/upgrade_blocked/helm.rs",
            "drift/release.rs",
            "archive/chart.rs",
            "model/object/secret.rs",
        ],
    ),
    ("olm", &["analysis/projects/olm.rs", "faults/upgrade_blocked/olm.rs"]),
    ("kopf", &["analysis/projects/kopf.rs"]),
];

#[test]
fn no_code_names_a_project_outside_its_place() {
    let domain = Regex::new(r"\b[a-z0-9-]+\.(?:io|com|sh|dev|org|co)\b").unwrap();
    let literal = Regex::new(r#""(?:[^"\\]|\\.)*""#).unwrap();
    let mut names = Vec::new();
    for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("projects")).unwrap() {
        let path = entry.unwrap().path();
        let (stem, text) = (path.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        let domains = domain.find_iter(&text).map(|found| found.as_str());
        names.extend(domains.filter(|it| !["kubernetes.io", "k8s.io"].contains(it)).map(regex::escape));
        names.extend((stem != "kubernetes").then(|| stem.replace('-', "[-_ ]?")));
    }
    names.sort();
    names.dedup();
    let name = Regex::new(&format!("(?i)[^a-z]({})s?[^a-z]", names.join("|"))).unwrap();
    let mut strays = Vec::new();
    for (path, text) in sources() {
        if path.ends_with("tests.rs") {
            continue;
        }
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        for line in code.filter(|it| !it.trim().starts_with("//")) {
            for found in name.captures_iter(&format!(" {line} ")) {
                let word = found[1]
                    .to_lowercase()
                    .replace("coreos.com", "olm")
                    .replace("helm.sh", "helm")
                    .replace("operatorframework.io", "olm");
                // Nothing branches on a sentence for the user.
                let mut keys = literal.find_iter(line).filter(|text| !text.as_str().contains(' '));
                let is_quoted = keys.any(|text| text.as_str().contains(&found[1]));
                let places = PLACES.iter().find(|(project, _)| *project == word).map(|(_, places)| places);
                if !places.is_some_and(|places| !is_quoted || places.iter().any(|start| path.contains(start))) {
                    strays.push(format!("{path}: {}", line.trim()));
                }
            }
        }
    }
    assert_eq!(strays, Vec::<String>::new());
}
