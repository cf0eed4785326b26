//! What the cluster deletes or overwrites after a write is a loss of that write.

use super::repairs::STORE;
use super::*;

fn owned_by(owners: &[&Value], mut object: Value) -> String {
    let reference = |owner: &&Value| {
        let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid})
    };
    object["metadata"]["ownerReferences"] = owners.iter().map(reference).collect();
    object.to_string()
}

fn plain(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

#[test]
fn undoing_a_create_names_all_that_the_collector_would_take() {
    let admin = namespace("collector");
    let rings = Rings::install(&admin);
    admin.write("a.json", rings.ring("v1", "a", json!({})));
    admin.operand("apply -f a.json --yes --watch-after 0s").ok();
    let (ring, desk) = (rings.get(&admin, "v1"), Desk::of(&admin));
    admin.apply("ops", &config_map("other", json!({})));
    admin.apply("operator", &owned_by(&[&ring], plain("ConfigMap", "child")));
    admin.apply("operator", &owned_by(&[&admin.get("cm child")], claim("grandchild")));
    admin.apply("operator", &owned_by(&[&ring, &admin.get("cm other")], plain("Secret", "shared")));
    admin
        .operand("undo --yes")
        .exits(2)
        .says("ConfigMap child would be deleted")
        .says("PersistentVolumeClaim grandchild would be deleted")
        .never_says("shared");

    // A dependent that appears after the review brings another review.
    desk.write(Intent::Apply {
        manifests: vec![Arc::new(placed(&admin, plain("ConfigMap", "b")))],
        manager: None,
        force_conflicts: false,
    });
    let preview = desk.preview(Intent::Undo { skip: 0 });
    assert!(!preview.review().needs_force());
    admin.apply("operator", &owned_by(&[&admin.get("cm b")], plain("Secret", "late")));
    let outcome = desk.runtime.block_on(preview.commit(Consent::Typed("b".to_owned()), |_| {}));
    assert!(matches!(outcome.end, End::Changed(again) if again.review().needs_force()));
    admin.kubectl("get cm/b secret/late").ok();
}

fn placed(admin: &Client, mut object: Value) -> Value {
    object["metadata"]["namespace"] = admin.namespace.clone().into();
    object
}

#[test]
fn a_last_finalizer_and_an_owner_that_is_gone_hand_objects_to_the_collector() {
    let admin = namespace("dead-owner");
    admin.apply("ops", "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [a.io/hold]}}");
    admin.apply("ops", &owned_by(&[&admin.get("cm held")], claim("data")));
    admin.kubectl("delete cm held --wait=false").ok();
    admin.operand("repair remove-finalizer cm/held --finalizer a.io/hold --yes").exits(2).says("Claim data would be");

    admin.apply("ops", &config_map("a", json!({})));
    let stranger = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "gone", "uid": "1234"}});
    admin.write("a.json", owned_by(&[&stranger], plain("ConfigMap", "a")));
    for words in ["patch cm/a --patch-file a.json", "apply -f a.json"] {
        admin
            .operand(&format!("{words} --yes"))
            .exits(2)
            .says("garbage collector will delete it")
            .says("ConfigMap gone");
    }
    admin.kubectl("get cm/a cm/held").ok();
}

#[test]
fn claims_that_a_retention_policy_would_delete_are_named() {
    if server_minor() < 27 {
        return eprintln!("skipped: this server has no retention policy for claims");
    }
    let admin = namespace("retention");
    let policy = "  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}\n";
    admin.write("db.yaml", format!("{STORE}{policy}"));
    admin.operand("apply -f db.yaml --yes").ok();
    eventually("the claims", || admin.kubectl("get pvc data-db-0 data-db-1").code == 0);
    let patch = |spec: &str| admin.operand(&format!("patch sts/db --yes -p 'spec: {spec}'"));
    patch("{replicas: 1}").exits(2).says("the claims data-db-1 would be deleted").says("does not bring back");
    patch("{ordinals: {start: 1}}").exits(2).says("the claims data-db-0 would be deleted");
    admin.operand("undo --yes").exits(2).says("data-db-0, data-db-1 would be deleted with it");
    let scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a},
      spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}}}";
    admin.command("apply -f - --yes").stdin(scaler).run().exits(2).says("the claims data-db-1 would be deleted");
    patch("{replicas: 3}").ok();
    eventually("the third claim", || admin.kubectl("get pvc data-db-2").code == 0);
    admin.operand("undo --yes").exits(2).says("the claims data-db-2 would be deleted");
}

#[test]
fn a_volume_is_not_handed_to_its_reclaim_policy_unasked() {
    let admin = namespace("reclaim");
    let mut released = volume(&admin);
    released["spec"]["claimRef"] = json!({"namespace": admin.namespace, "name": "gone", "uid": "1234"});
    admin.apply("ops", &released.to_string());
    let patch = format!("patch pv/{} --yes -p 'spec: {{persistentVolumeReclaimPolicy: Delete}}'", admin.namespace);
    admin.operand(&patch).exits(2).says("the data on the volume would be destroyed");
}

#[test]
fn a_shorter_history_names_the_revisions_that_go() {
    let admin = namespace("history");
    admin.apply("ops", WEB);
    let revisions = || admin.get("rs")["items"].as_array().unwrap().len();
    eventually("one revision", || revisions() == 1);
    admin.apply("ops", &WEB.replace("app:1", "app:2"));
    eventually("two revisions", || revisions() == 2);
    admin.operand("patch deploy/web --yes -p 'spec: {revisionHistoryLimit: 1}'").ok();
    admin.operand("patch deploy/web --yes -p 'spec: {revisionHistoryLimit: 0}'").exits(2).says("ReplicaSet web-");
}

#[test]
fn a_value_that_a_released_claim_exposes_to_the_next_apply_is_named() {
    let admin = namespace("released");
    admin.write("chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    admin.write("chart/templates/web.yaml", WEB);
    admin.helm("install web chart").ok();
    admin.kubectl("patch deploy/web --field-manager on-call -p 'spec: {replicas: 5}'").ok();
    admin.helm("upgrade web chart").exits(1);
    for words in ["why deploy/web --fix", "repair drop-manager deploy/web --manager on-call"] {
        admin.operand(&format!("{words} --yes")).exits(2).says("would go from 5 to 2").says("3 Pods will be deleted");
    }
    admin.operand("why deploy/web --fix --yes --force").ok();
    admin.helm("upgrade web chart").ok();
    assert_eq!(admin.get("deploy web")["spec"]["replicas"], 2);
    admin.operand("patch deploy/web --yes -p 'spec: {replicas: 4}'").ok();
    admin.operand("repair hand-back deploy/web --dry-run").ok().says("would go from 4 to 2");
}

#[test]
fn a_fix_removes_nothing_without_force() {
    let admin = namespace("fix-removes");
    admin.apply("ops", "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YQ==, b: Yg==}}");
    let object = shown(&admin.get("secret s")).key.clone();
    let fix = Repair::Set { object, fields: vec![(".data.a".parse().unwrap(), None)] };
    assert!(Desk::of(&admin).preview(Intent::Repair(fix)).review().needs_force());
    admin.operand("repair drop-manager secret/s --manager ops --remove-fields --yes").exits(2).says(".data.b (");
}

#[test]
fn the_review_does_not_promise_that_helm_takes_back_a_change_to_a_custom_resource() {
    let admin = namespace("helm-two-way");
    let rings = Rings::install(&admin);
    admin.write("chart/Chart.yaml", "apiVersion: v2\nname: ring\nversion: 1.0.0\n");
    admin.write("chart/templates/a.yaml", rings.ring("v1", "a", json!({"size": 1})));
    admin.helm("install ring chart --server-side=false").ok();
    rings.patch(&admin, "--yes", json!({"spec": {"size": 9}})).ok().says("helm upgrade will not notice this");
    admin.helm("upgrade ring chart --server-side=false").ok();
    assert_eq!(rings.get(&admin, "v1")["spec"]["size"], 9);
}
