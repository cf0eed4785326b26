//! The manual's lists of codes are made from the rules. `UPDATE_DOCS=1` writes them again.

use std::collections::HashSet;

use kubectl_operand::analysis::diagnose::faults::{self, Manual};

use crate::support::tests_path;

const HEADING: &str = "## Codes\n";

fn check_codes(file: &str, entry: impl Fn(&Manual) -> String) {
    let mut manuals: Vec<_> = faults::manuals().collect();
    manuals.sort_by_key(|manual| manual.code.0);
    assert_eq!(manuals.iter().map(|manual| manual.code).collect::<HashSet<_>>().len(), manuals.len());
    let entries: String = manuals.iter().map(|manual| format!("\n### {}\n\n{}", manual.code, entry(manual))).collect();
    let path = tests_path("../docs").join(file);
    let page = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let wanted = format!("{}{HEADING}{entries}", page.split(HEADING).next().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/{file} is out of date: run this test with UPDATE_DOCS=1");
    }
}

#[test]
fn the_manual_has_the_entry_of_every_rule() {
    check_codes("findings.md", |Manual { code, see, means, action, .. }| {
        format!(
            "- **You see:** {see}\n- **It means:** {means}\n- **Do:** {action}\n\n\
             [How it is found](detection.md#{code})\n"
        )
    });
    check_codes("detection.md", |manual| manual.found.iter().map(|sign| format!("- {sign}\n")).collect());
}

#[test]
fn each_fault_has_one_home_that_is_named_after_its_code() {
    let entries = std::fs::read_dir(tests_path("../src/analysis/diagnose/faults")).unwrap();
    let names = entries.map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().replace('_', "-"));
    let homes: HashSet<_> = names.filter(|name| name != "mod").collect();
    assert_eq!(homes, faults::manuals().map(|manual| manual.code.to_string()).collect());
}
