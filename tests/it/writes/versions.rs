//! Writes that the server answers with 200 although they erase stored data.

use super::*;

#[test]
fn a_write_goes_through_the_storage_version() {
    let admin = namespace("storage");
    let rings = Rings::named(&admin);
    rings.define(&admin, "v1", &[("v1", Rings::fields()), ("v2", Rings::fields_without("note"))]);
    admin.apply("ops", &rings.ring("v1", "a", json!({"note": "precious"})));
    let rule = format!("[{{apiGroups: [{}], resources: [rings], verbs: [get, patch]}}]", rings.group);
    let without_crd = Plane::shared().user_in(&admin.namespace, &rule);
    for (size, user) in [(1, &admin), (2, &without_crd)] {
        rings.patch(user, "--yes", json!({"spec": {"size": size}})).ok().says("the storage version");
        user.write("a.yaml", rings.ring("v2", "a", json!({"options": {"k": size.to_string()}})));
        user.operand("apply -f a.yaml --yes --field-manager other --watch-after 0s").ok();
        let spec = json!({"note": "precious", "size": size, "tier": "cold", "options": {"k": size.to_string()}});
        assert_eq!(rings.get(&admin, "v1")["spec"], spec);
    }
}

#[test]
fn a_storage_version_that_is_not_served_has_its_fields_checked() {
    let admin = namespace("unserved");
    let rings = Rings::install(&admin);
    admin.apply("ops", &rings.ring("v1", "a", json!({"note": "precious"})));
    let mut crd = rings.crd("v1", &[("v1", Rings::fields()), ("v2", Rings::fields_without("note"))]);
    crd["spec"]["versions"][0]["served"] = false.into();
    admin.apply("installer", &crd.to_string());
    rings.patch(&admin, "--yes", json!({"spec": {"size": 1}})).exits(2).says(".spec.note is hidden");
}

#[test]
fn a_field_that_a_downgraded_crd_hides_is_not_erased_unasked() {
    let admin = namespace("downgrade");
    let rings = Rings::install(&admin);
    admin.apply("ops", &rings.ring("v1", "a", json!({"note": "precious"})));
    let define = |fields: Value, is_shown: bool| {
        rings.define(&admin, "v1", &[("v1", fields)]);
        eventually("the schema", || rings.get(&admin, "v1")["spec"]["note"].is_string() == is_shown);
    };
    let desk = Desk::of(&admin);
    let size = Intent::Set {
        shown: shown(&rings.get(&admin, "v1")),
        path: ".spec.size".parse().unwrap(),
        value: Some(json!(1)),
    };
    let reviewed_before = desk.preview(size);
    define(Rings::fields_without("note"), false);
    assert!(matches!(desk.runtime.block_on(reviewed_before.commit(Consent::Yes, |_| {})).end, End::Changed(_)));
    let label = |value: &str| json!({"metadata": {"labels": {"a": value}}});
    rings.patch(&admin, "--yes", label("b")).exits(2).says(".spec.note is hidden");
    define(Rings::fields(), true);
    define(Rings::fields_without("note"), false);
    rings.patch(&admin, "--yes --force", label("b")).ok();
    rings.patch(&admin, "--yes", label("c")).ok();
}

#[test]
fn managers_that_name_a_removed_version_are_mended_and_not_wiped() {
    let admin = namespace("wipe");
    let rings = Rings::named(&admin);
    rings.define(&admin, "v2", &[("v1", Rings::fields()), ("v2", Rings::fields())]);
    admin.apply("ops", &rings.ring("v1", "a", json!({"size": 1})));
    rings.define(&admin, "v2", &[("v2", Rings::fields())]);
    eventually("v1 goes", || admin.api("GET", &rings.path("v1", "a")).send().code == 404);
    rings.patch(&admin, "--yes", json!({"spec": {"note": "a"}})).exits(2).says("would be wiped").says("repair migrate");
    admin.operand(&format!("repair migrate {} --yes", rings.name())).ok();
    rings.patch(&admin, "--yes", json!({"spec": {"note": "a"}})).ok();
    admin.apply("ops", &rings.ring("v2", "a", json!({"size": 2})));
}

#[test]
fn a_dead_conversion_webhook_does_not_stop_a_write() {
    let plane = Plane::options().no_controllers().start();
    let admin = plane.namespace("dead");
    let rings = Rings::install(&admin);
    admin.apply("ops", &rings.ring("v1", "a", json!({"size": 1})));
    let mut crd = rings.crd("v1", &[("v1", Rings::fields()), ("v2", Rings::fields())]);
    let client = json!({"service": {"namespace": "dead", "name": "absent"}});
    crd["spec"]["conversion"] =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    admin.apply("installer", &crd.to_string());
    rings.patch(&admin, "--yes", json!({"spec": {"size": 2}})).ok().says("the storage version");
    assert_eq!(rings.get(&admin, "v1")["spec"]["size"], 2);
}

#[test]
fn a_migration_never_trims_early_and_can_be_run_again() {
    let admin = namespace("migrate");
    let elsewhere = namespace("migrate-too");
    let rings = Rings::named(&admin);
    rings.define(&admin, "v1", &[("v1", Rings::fields()), ("v2", Rings::fields())]);
    // Those written through v2 have no manager to move, and so get an empty patch.
    admin.apply(
        "ops",
        &(0..12).map(|n| rings.ring(["v1", "v2"][n % 2], &format!("r{n}"), json!({"size": n}))).collect::<String>(),
    );
    elsewhere.apply("ops", &rings.ring("v1", "a", json!({"note": "precious"})));
    let stored = || admin.get(&format!("crd {}", rings.name()))["status"]["storedVersions"].take();
    let migrate = format!("repair migrate {} --yes", rings.name());
    rings.define(&admin, "v2", &[("v1", Rings::fields()), ("v2", Rings::fields_without("note"))]);
    admin.operand(&migrate).exits(2).says(".spec.note of Ring writes-migrate-too/a would be erased");

    rings.define(&admin, "v2", &[("v1", Rings::fields()), ("v2", Rings::fields())]);
    eventually("the schema", || rings.get(&elsewhere, "v2")["spec"]["note"].is_string());
    let proxy = HttpProxy::start(&admin);
    proxy.inject(1, Fault::Status(403), |seen| seen.is_write() && seen.path.contains("/rings/r5"));
    proxy.client.operand(&migrate).exits(2).says("of 13 resources").says("not trimmed");
    assert_eq!(stored(), json!(["v1", "v2"]));
    let crd_writer = Plane::shared().admin();
    before_write(&proxy, crd_writer, &[&format!("label crd {} touched=yes", rings.name())]);
    proxy.client.operand(&migrate).exits(2).says("the CRD changed meanwhile");
    assert_eq!(stored(), json!(["v1", "v2"]));
    let migrating =
        json!([{"op": "add", "path": "/status/conditions/-", "value": {"type": "StorageMigrating", "status": "True"}}]);
    let patch = ["patch", "crd", &rings.name(), "--subresource=status", "--type=json", "-p", &migrating.to_string()];
    admin.program("kubectl").args(patch).run().ok();
    admin.operand(&migrate).ok().says("13 of 13").says("A StorageVersionMigration is storing them again");
    assert_eq!(stored(), json!(["v2"]));

    rings.define(&admin, "v2", &[("v2", Rings::fields())]);
    eventually("v1 goes", || elsewhere.api("GET", &rings.path("v1", "a")).send().code == 404);
    assert_eq!(admin.get(&format!("{} -A", rings.name()))["items"].as_array().unwrap().len(), 13);
    assert_eq!(rings.get(&elsewhere, "v2")["metadata"]["generation"], 1);
    elsewhere.apply("ops", &rings.ring("v2", "a", json!({"size": 1})));
    assert!(rings.get(&elsewhere, "v2")["spec"]["note"].is_null());
    admin.operand(&migrate).ok().says("Nothing would change");
}

#[test]
fn an_interrupted_migration_says_how_far_it_came() {
    let admin = namespace("interrupt");
    let rings = Rings::install(&admin);
    admin.feed("create", &(0..20).map(|n| rings.ring("v1", &format!("r{n}"), json!({"size": n}))).collect::<String>());
    rings.define(&admin, "v2", &[("v1", Rings::fields()), ("v2", Rings::fields())]);
    let (proxy, gate) = (HttpProxy::start(&admin), Arc::new(std::sync::RwLock::new(())));
    let (closed, waiting) = (gate.write().unwrap(), gate.clone());
    proxy.inject(20, Fault::Before(Arc::new(move || drop(waiting.read()))), Seen::is_write);
    let running = proxy.client.command(&format!("repair migrate {} --yes", rings.name())).spawn();
    eventually("the first write", || !writes(&proxy).is_empty());
    running.signal("INT");
    eventually("the interrupt", || running.stderr().contains("Stopping"));
    drop(closed);
    running.wait().exits(2).says(&format!("{} of 20 resources", writes(&proxy).len())).says("not trimmed");
    let review = admin.operand(&format!("repair migrate {} --dry-run", rings.name())).ok();
    let command = review.stdout.lines().find_map(|line| line.strip_prefix("As kubectl")).unwrap();
    admin.program("sh").args(["-c", command]).run().ok();
    assert_eq!(admin.get(&format!("crd {}", rings.name()))["status"]["storedVersions"], json!(["v2"]));
}
