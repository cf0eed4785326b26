use kubectl_operand::analysis::plan::{Undoable, editor};

use super::*;

const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2-old, user: alice-old}}";
/// Each value's start, as text and in base64.
const SPELLINGS: [&str; 4] = ["hunter2", "aHVudGVy", "alice", "YWxpY2"];

#[track_caller]
fn discreet(run: Run) -> Run {
    SPELLINGS.iter().fold(run, |run, spelling| run.never_says(spelling))
}

#[track_caller]
pub fn assert_no_file_tells(user: &Client) {
    let files = walkdir::WalkDir::new(user.home()).into_iter().flatten().map(|file| file.into_path());
    let kept: Vec<_> = files.filter(|path| path.is_file() && path.to_string_lossy().contains("journal")).collect();
    assert!(!kept.is_empty());
    for text in kept.iter().map(|path| std::fs::read_to_string(path).unwrap()) {
        assert!(!SPELLINGS.iter().any(|spelling| text.contains(spelling)), "{text}");
    }
}

#[test]
fn no_review_error_or_journal_has_a_secrets_values() {
    let admin = namespace("secret");
    admin.feed("apply", SECRET);
    for kind in ["strategic", "merge"] {
        for patch in [
            "stringData: {password: hunter2-new}\nbogus: 1",
            "data: {password: hunter2-new!}",
            "stringData: {'a b': hunter2-new}",
            "stringData: hunter2-new",
            "data: {password: [hunter2-new]}",
        ] {
            discreet(admin.command(&format!("patch secret/s --yes --type {kind} -p")).args([patch]).run()).exits(2);
        }
    }
    admin.write("bad.yaml", SECRET.replace("user: alice-old", "user: [alice-new]"));
    discreet(admin.operand("apply -f bad.yaml --yes")).exits(2);
    discreet(admin.operand("apply -f bad.yaml --yes --field-manager other")).exits(2);
    let patch = "patch secret/s --yes -p 'stringData: {password: hunter2-new}'";
    discreet(admin.operand(&format!("{patch} --dry-run -o json"))).ok();
    discreet(admin.operand(patch)).ok().says("cannot be taken back").says(".data.password");
    assert_eq!(admin.get("secret s")["data"]["password"], "aHVudGVyMi1uZXc=");
    discreet(admin.operand("undo --yes")).exits(2).says("never put in the journal");
    admin.write("s.yaml", SECRET.replace(", user: alice-old", ""));
    discreet(admin.operand("apply -f s.yaml --yes --force-conflicts")).ok();
    assert!(admin.get("secret s")["data"]["user"].is_string());

    discreet(admin.operand("patch secret/s --yes -p 'metadata: {labels: {a: b}}'")).ok().says("also in a later run");
    discreet(admin.operand("undo --yes")).ok();
    assert!(admin.get("secret s")["metadata"]["labels"].is_null());
    admin.operand("patch secret/s --yes --show-secrets -p 'stringData: {user: alice-new}'").ok().says("YWxpY2");
    assert_no_file_tells(&admin);
    admin.operand("patch secret/s --yes -p 'stringData: {user: <masked 0123456789ab>}'").exits(2).says("a mask");
}

#[test]
fn an_edit_keeps_masked_values_and_can_be_undone_in_the_same_run() {
    let admin = namespace("masks");
    admin.feed("create", SECRET);
    let (original, desk) = (admin.get("secret s"), Desk::of(&admin));
    let secret = shown(&original);
    let text = editor::text(&secret);
    assert!(!SPELLINGS.iter().any(|spelling| text.contains(spelling)));
    let edited = text.replace("  user:", "  login:") + "stringData: {password: hunter2-new}\n";
    let intent = editor::read(&secret, &edited).unwrap().unwrap();
    assert_eq!(desk.preview(intent.clone()).review().steps[0].undo, Undoable::ThisRunSecret);
    desk.write(intent);
    assert_eq!(
        admin.get("secret s")["data"],
        json!({"login": original["data"]["user"], "password": "aHVudGVyMi1uZXc="})
    );
    assert_no_file_tells(&admin);
    desk.write(Intent::Undo { skip: 0 });
    assert_eq!(admin.get("secret s")["data"], original["data"]);

    let mask = secret.value()["data"]["user"].clone();
    let leak = Intent::Set { shown: secret, path: ".metadata.annotations.a".parse().unwrap(), value: Some(mask) };
    assert!(desk.runtime.block_on(desk.writer.preview(leak)).err().unwrap().message.contains("a mask"));
}
