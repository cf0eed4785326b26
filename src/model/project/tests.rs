use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn files() -> Vec<(String, String)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/projects")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.map(|path| (path.display().to_string(), std::fs::read_to_string(&path).unwrap())).collect();
    files.sort();
    files
}

#[test]
fn every_file_is_built_in_as_a_user_would_have_it_read_and_names_its_source() {
    let mut projects = Vec::new();
    for (path, text) in files() {
        let is_source = |line: &str| line.strip_prefix("# Source: ").is_some_and(|it| it.matches('/').count() >= 2);
        assert!(text.lines().any(is_source), "{path} names no repository and path");
        projects.extend(read(&text).unwrap_or_else(|mistake| panic!("{path}: {mistake}")));
    }
    let built: Vec<Project> = serde_json::from_str(BUILT_IN).unwrap();
    assert!(projects.len() > 20);
    assert_eq!(format!("{built:#?}"), format!("{projects:#?}"));
    assert!(
        deployers().filter_map(|(_, it)| it.runs.as_ref()).all(|tool| deployers().any(|(_, it)| it.managers.has(tool)))
    );
}

#[test]
fn a_mistake_gives_its_own_line() {
    let good = "version: 1\nname: A\nresources:\n- groups: a.io\n- groups: b.io\n";
    for (more, line, words) in [
        ("  stauts: []", 6, "unknown field `stauts`"),
        ("  one-off: sometimes", 6, "expected a boolean"),
        ("  kinds:", 6, "expected a word"),
        ("  kinds: []", 6, "must not be empty"),
        ("  kinds: databases", 5, "begins with a capital"),
        ("  kinds: Database.b.io", 5, "one word"),
        ("- groups: c.io/v1", 6, "no version"),
        ("- kinds: C", 6, "missing field `groups`"),
        ("  harmless:\n  - status.a\n  - status..b", 8, "is not a path"),
        ("  harmless: [status]", 5, "a part of status"),
        ("  status:\n  - when: [{path: status.a, is: b}]\n    state: redy", 8, "unknown variant `redy`"),
        (
            "  status:\n  - state: ready\n    when:\n    - {path: status.a, is: b}\n    - {path: status.a}",
            10,
            "one of `is`",
        ),
        ("  status:\n  - {state: ready, when: []}", 7, "at least one test"),
        ("  status:\n  - {state: ready, when: [{path: staus.a, is: b}]}", 7, "begins with status or spec"),
        ("  depends-on:\n  - path: spec.a\n  - path: spec.list[0]", 8, "is not a path"),
        ("  pause:\n  - {path: spec.a, value: true}\n  - {path: metadata.labels.a, value: true}", 8, "in quotes"),
        ("  pause:\n  - {path: metadata.name, value: a}", 7, "one field below spec"),
        ("  pause:\n  - {path: 'spec.all[*].off', value: true}", 7, "one field below spec"),
        ("  pause:\n  - {path: spec.a, value: null}", 7, "true or false"),
        ("  pause:\n  - {path: spec.a, value: stop, read-as: boolean}", 7, "does not take"),
        ("parent-marks:\n- name-from: spec.owner", 7, "metadata.labels.KEY"),
        ("deployers:\n- forces: true", 7, "needs `managers` or `marks`"),
        ("\tpause: []", 6, "tab"),
        ("---\n---\nname: B", 8, "missing field `version`"),
        ("---\nname: B\nnew-key: 1\nversion: 2", 9, "reads version 1, not version 2"),
        ("---\nversion: '1'", 7, "the number 1"),
    ] {
        let mistake = read(&format!("{good}{more}\n")).unwrap_err();
        assert!(mistake.line == line && mistake.message.contains(words), "{more}\n{mistake}");
    }
    assert_eq!(read("name: A").unwrap_err().to_string(), "line 1: missing field `version`");
}

#[test]
fn empty_documents_are_passed_over() {
    assert!(read("").unwrap().is_empty() && read("# later\n").unwrap().is_empty());
    let two = read("---\n---\nversion: 1\r\nname: A\r\n---\n# none\n---\n{version: 1, name: B}\n---\n").unwrap();
    assert_eq!(two.iter().map(|project| &*project.name).collect::<Vec<_>>(), ["A", "B"]);
}

fn sample() -> Value {
    json!({"metadata": {"labels": {"a.io/b": "x"}, "annotations": {"a.io/b": "y, z"}},
        "status": {"c": [{"type": "Up", "n": 1}, {"type": "Ready", "n": 2, "on": true}], "none": null, "empty": ""}})
}

#[test]
fn a_path_finds_fields_keys_and_items() {
    for (path, expected) in [
        (".metadata.labels.a.io/b", json!(["x"])),
        ("metadata[*][a.io/b]", json!(["y, z", "x"])),
        ("status.c[*].n", json!([1, 2])),
        ("status.c[type=Ready].n", json!([2])),
        ("status.c[type=\"Ready\"].n", json!([2])),
        ("status.c[on!=true].n", json!([1])),
        ("status.none", json!([])),
        ("status.c.n", json!([])),
    ] {
        assert_eq!(json!(ValuePath::parse(path).unwrap().find(&sample())), expected, "{path}");
    }
    for wrong in ["", ".", "a.", "a b", "a[", "a[]", "[*]", "a[*]b", "a.*", "{.a}", "a[?(@.b=='c')]", "a[b==c]"] {
        assert!(ValuePath::parse(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn a_test_holds_by_its_own_rule() {
    for (test, holds) in [
        ("{path: 'status.c[*].type', is: [down, rea*]}", true),
        ("{path: 'status.c[*].type', is: 'R*x*y'}", false),
        ("{path: 'status.c[*].type', is: 'Up*p'}", false),
        ("{path: 'status.c[*].on', is: True}", true),
        ("{path: 'status.c[*].n', is-not: 2}", false),
        ("{path: status.absent, is-not: a}", true),
        ("{path: metadata.annotations.a.io/b, includes: z}", true),
        ("{path: metadata.annotations.a.io/b, excludes: Z}", true),
        ("{path: status.empty, exists: false}", true),
        ("{any: [{path: status.none, exists: true}, {path: status.c, exists: true}]}", true),
    ] {
        assert_eq!(serde_yaml::from_str::<Tests>(&format!("[{test}]")).unwrap().hold_for(&sample()), holds, "{test}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn no_change_to_a_file_panics_the_reader(
        file in prop::sample::select(files()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..20usize, r#"(\[|\]|\{|: |- |\n|\n---\n|&a |\*a|!|"|\.|=|é|\t|\x00|1|any){0,4}"#), 1..4),
    ) {
        let mut text = file.1;
        for (at, length, new) in edits {
            let from = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(from..text.floor_char_boundary(from + length), &new);
        }
        if let Err(mistake) = read(&text) {
            prop_assert!((1..=text.lines().count() + 1).contains(&mistake.line), "{mistake}");
        }
    }

    #[test]
    fn what_a_path_removes_it_no_longer_finds(text in r"status(\.c|\.n|\.é|\[\*\]|\[type=Up\]|\[n!=1\]|\[|\]|=|\.){1,4}") {
        if let Ok(path) = ValuePath::parse(&text) {
            let mut object = sample();
            path.remove_below(&mut object["status"]);
            prop_assert!(path.find(&object).is_empty());
        }
    }
}
