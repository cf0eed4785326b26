//! The stored fixtures, with no server. `INSTA_UPDATE=always` accepts what `why` now prints, if the case still holds.

use super::fixture::{self, DUMP, RECORDING};
use super::{FILE_FLAGS, LOG_FLAGS, check_all, chosen, why_without};
use crate::support::{Case, Client, tests_path};

#[test]
fn why_prints_the_stored_findings_of_every_case() {
    check_all(&chosen(|_| true), replay);
}

fn replay(case: &Case) -> Result<(), String> {
    let (user, folder) = (Client::offline(), tests_path("cases").join(&case.name));
    let load = |name: &str| {
        let packed = std::fs::read(folder.join(name));
        let packed = packed.map_err(|_| format!("no {name}: run tests/bin/record-cases {}", case.name))?;
        let text = fixture::unpack(&packed);
        fixture::ensure_shareable(&text)?;
        user.write(name, packed);
        Ok::<_, String>(text)
    };

    let recording = load(RECORDING)?;
    let why = why_without(case, &FILE_FLAGS);
    let printed = user.offline_on(RECORDING, &why);
    let report = user.offline_on(RECORDING, &format!("{why} -o json"));
    case.judge(&report).map_err(|shortfall| format!("{shortfall}\n{printed}"))?;

    if case.is_healthy() {
        load(DUMP)?;
        for (name, text) in fixture::manifests(&recording) {
            user.write(&name, text);
        }
        // Only a server can tell that a logged refusal has been overcome since.
        let dumped = user.offline_on(DUMP, &format!("{} -o json", why_without(case, &LOG_FLAGS)));
        case.judge(&dumped).map_err(|shortfall| format!("dumped: {shortfall}\n{dumped}"))?;
    }

    let shown = format!("$ kubectl operand {why}\n{}{}[exit {}]", printed.stderr, printed.stdout, printed.code);
    insta::with_settings!({snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("findings", shown);
    });
    Ok(())
}
