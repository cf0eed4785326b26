use serde_json::json;

use super::*;
use crate::analysis::plan::record::WriteKind;

fn record(kind: &str, value: &str) -> WriteRecord {
    let object =
        |value: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "data": {"k": value}});
    let (before, after) = (Arc::new(object("b2xk")), Arc::new(object(value)));
    let object = crate::analysis::plan::effect::reference(&after).unwrap();
    WriteRecord { object, deed: WriteKind::Changed, confirmed: true, lacks_secrets: false, before, after }
}

/// The journal of the cluster whose kube-system has this uid.
fn journal_of(root: &Path, uid: &str) -> Journal {
    Journal::under(Some(root)).of_cluster("https://a", Site::usual().with(uid), std::iter::empty())
}

#[test]
fn a_uid_from_a_server_cannot_name_another_folder() {
    assert_eq!(Site::usual().with("../x"), None);
    for landmark in Site::within("team").into_iter().filter_map(|site| site.with("1-a")) {
        assert_eq!(Landmark::of_folder(&landmark.folder()), Some(landmark));
    }
}

#[test]
fn secret_values_stay_in_the_run_that_wrote_them() {
    let folder = tempfile::tempdir().unwrap();
    let journal = journal_of(folder.path(), "a");
    let slot = journal.new_slot();
    journal.save(&slot, "Patch", record("Secret", "bmV3")).unwrap();
    assert_eq!(journal.load(&slot).unwrap().record.before["data"]["k"], "b2xk");
    let later = journal_of(folder.path(), "a").load(&slot).unwrap().record;
    assert!(later.lacks_secrets && later.before["data"]["k"] != "b2xk");
    assert!(journal_of(folder.path(), "b").writes().is_empty());
}

#[test]
fn a_file_of_another_version_or_a_broken_one_is_named_and_strays_are_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let journal = journal_of(folder.path(), "a");
    let slot = journal.new_slot();
    journal.save(&slot, "Apply", record("ConfigMap", "new")).unwrap();
    journal.file(&slot, "tmp", b"{").unwrap();
    journal.file(&slot.next(), "json", br#"{"version": 3}"#).unwrap();
    assert_eq!(journal.writes(), [[slot.next(), slot.clone()]]);
    assert!(journal.load(&slot.next()).err().unwrap().to_string().contains("version 3"));
    journal.file(&slot, "json", b"{").unwrap();
    assert!(journal.load(&slot).err().unwrap().to_string().contains(&slot.write));
}

#[test]
fn a_list_that_is_undone_whole_needs_the_secret_in_it() {
    let bundle = |kind: &str| {
        let secret = json!({"kind": "Secret", "type": kind, "data": {"k": "b2xk"}});
        Arc::new(json!({"apiVersion": "a.io/v1", "kind": "A", "metadata": {"name": "a"}, "spec": {"all": [secret]}}))
    };
    assert!(WriteRecord { before: bundle("a"), after: bundle("b"), ..record("A", "") }.without_secrets().lacks_secrets);
}
