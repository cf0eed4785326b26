//! The manual's list of codes is made from the rules. `UPDATE_DOCS=1` writes it again.

use std::collections::HashSet;

use kubectl_operand::analysis::diagnose::faults;

use crate::support::tests_path;

const HEADING: &str = "## Codes\n";

#[test]
fn the_manual_has_the_entry_of_every_rule() {
    let mut manuals: Vec<_> = faults::manuals().collect();
    manuals.sort_by_key(|manual| manual.code.0);
    assert_eq!(manuals.iter().map(|manual| manual.code).collect::<HashSet<_>>().len(), manuals.len());
    let entries = manuals.iter().map(|faults::Manual { code, means, found, action }| {
        format!("\n### {code}\n\n{means}\n\n- **Found:** {found}\n- **Do:** {action}\n")
    });
    let path = tests_path("../docs/findings.md");
    let page = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let wanted = format!("{}{HEADING}{}", page.split(HEADING).next().unwrap(), entries.collect::<String>());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/findings.md is out of date: run this test with UPDATE_DOCS=1");
    }
}

#[test]
fn each_fault_has_one_home_that_is_named_after_its_code() {
    let entries = std::fs::read_dir(tests_path("../src/analysis/diagnose/faults")).unwrap();
    let names = entries.map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().replace('_', "-"));
    let homes: HashSet<_> = names.filter(|name| name != "mod").collect();
    assert_eq!(homes, faults::manuals().map(|manual| manual.code.to_string()).collect());
}
