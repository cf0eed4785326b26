//! A list, a tree and the Why of one resource never contradict each other.

use std::sync::atomic::{AtomicUsize, Ordering};

use kubectl_operand::analysis::diagnose::{self, Inputs, Scope, Verdict};
use kubectl_operand::io::archive::Archive;
use kubectl_operand::model::object::Selector;

use super::fixture::RECORDING;
use super::{check_all, chosen};
use crate::support::{Client, tests_path};

#[test]
fn a_resource_has_no_tick_in_a_list_while_its_own_why_doubts_it() {
    // That webhook is found by a request which only the resource's own Why sends.
    check_all(&chosen(|name| name != "webhook-that-only-a-call-shows"), |case| {
        let archive = Archive::open(&tests_path("cases").join(&case.name).join(RECORDING)).unwrap();
        let store = archive.store();
        let why = |scope| diagnose::why(&store.view(archive.end), &scope, &Inputs::default());
        let survey = why(Scope::Namespace { namespace: None, selector: Selector::default() });
        for key in &survey.outages.proven {
            let own = why(Scope::Resource(key.clone()));
            let is_doubted = match own.verdict {
                Verdict::Settled => false,
                Verdict::Failing => own.findings.iter().any(|found| found.is_alarm() && found.affects.contains(key)),
                Verdict::UnderWay | Verdict::Unknown => own.unchecked.is_empty(),
            };
            if is_doubted {
                return Err(format!("{key} has a tick, but: {}", own.summary));
            }
        }
        Ok(())
    });
}

#[test]
fn a_tree_opens_with_a_tick_exactly_where_why_is_settled() {
    let ticks = AtomicUsize::new(0);
    check_all(&chosen(|_| true), |case| {
        let path = tests_path("cases").join(&case.name).join(RECORDING);
        let archive = Archive::open(&path).unwrap();
        let Some(key) = archive.target.as_ref().filter(|key| !key.kind.is_built_in()) else { return Ok(()) };
        let place = key.namespace.as_ref().map(|namespace| format!("-n {namespace}")).unwrap_or_default();
        let from = shlex::try_quote(path.to_str().unwrap()).unwrap();
        let ask =
            |command| Client::offline().operand(&format!("{command} {}/{} {place} --from {from}", key.kind, key.name));
        let (tree, why) = (ask("tree").stdout, ask("why").stdout);
        ticks.fetch_add(tree.starts_with('✓').into(), Ordering::Relaxed);
        if tree.starts_with('✓') == why.starts_with('✓') { Ok(()) } else { Err(tree + &why) }
    });
    assert!(ticks.into_inner() > 0 || std::env::var_os("CASES").is_some());
}
