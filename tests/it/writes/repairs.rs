use super::*;

pub const STORE: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  serviceName: db
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: 'db:1'}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

#[test]
fn a_stateful_set_is_recreated_with_its_pods_claims_and_managers() {
    let admin = namespace("recreate");
    admin.apply("helm", STORE);
    let uids = || admin.kubectl("get pods,pvc -o jsonpath={.items[*].metadata.uid}").ok().stdout;
    eventually("two Pods and two claims", || uids().split(' ').count() == 4);
    let (dependents, original) = (uids(), admin.get("sts db"));
    let size =
        || admin.get("sts db")["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"].take();
    let proxy = HttpProxy::start(&admin);
    let recreate = |manifest: String, flags: &str| {
        proxy.client.write("db.yaml", manifest);
        proxy.client.operand(&format!("repair recreate -f db.yaml {flags}"))
    };
    recreate(STORE.replace("1Gi", "2Gi").replace("replicas: 2", "replicas: -1"), "--yes")
        .exits(2)
        .says("would be refused");
    recreate(STORE.replace("app: db", "app: other"), "--yes --force")
        .exits(2)
        .says("does not match the Pods db-0, db-1");
    recreate(STORE.to_owned(), "--yes").ok().says("Nothing would change");
    recreate(STORE.replace("1Gi", "2Gi"), "--dry-run").ok().says("claims keep their size").never_says("restart");
    proxy.client.operand("apply -f db.yaml --yes").exits(2).says("volumeClaimTemplates").says("repair recreate");
    assert!(writes(&proxy).is_empty());
    assert_eq!(admin.get("sts db")["metadata"]["uid"], original["metadata"]["uid"]);

    let mut terminal = proxy.client.command("repair recreate -f db.yaml").terminal(200, 50);
    terminal.wait_for("Type db").keys("y").keys(key::ENTER);
    assert_eq!(terminal.exit_code(), 2);
    let run = recreate(STORE.replace("1Gi", "2Gi"), "--yes").ok().says("recreated");
    let saved = run.stdout.split("saved in ").nth(1).unwrap().lines().next().unwrap().trim_end_matches('.');
    assert!(std::fs::read_to_string(saved).unwrap().contains("1Gi"));
    let new = admin.get("sts db");
    assert_eq!((size(), uids(), claims(&new)), (json!("2Gi"), dependents.clone(), claims(&original)));
    eventually("adoption", || admin.get("pod db-0")["metadata"]["ownerReferences"][0]["uid"] == new["metadata"]["uid"]);
    proxy.client.operand("undo --yes").ok();
    assert_eq!((size(), uids()), (json!("1Gi"), dependents));
}

#[test]
fn a_recreate_that_fails_after_the_delete_gives_the_old_object_back() {
    let admin = namespace("half");
    let frozen = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "immutable": true, "data": {"k": value}});
    admin.apply("ops", &frozen("old").to_string());
    let proxy = HttpProxy::start(&admin);
    proxy.client.write("a.yaml", frozen("new").to_string());
    let is_create = |seen: &Seen| seen.is_write() && seen.method == "POST";
    proxy.inject(1, Fault::Status(403), is_create);
    proxy.client.operand("repair recreate -f a.yaml --yes").exits(2).says("was put back");
    assert_eq!(admin.get("cm a")["data"]["k"], "old");
    proxy.inject(2, Fault::Status(403), is_create);
    proxy.client.operand("repair recreate -f a.yaml --yes").exits(2).says("undo creates it");
    admin.kubectl("get cm a").exits(1);
    proxy.client.operand("undo --yes").ok();
    assert_eq!(admin.get("cm a")["data"]["k"], "old");
}

#[test]
fn other_kinds_are_recreated_or_refused_by_what_their_deletion_costs() {
    let admin = namespace("kinds");
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: 'a:1'}]}}}}";
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let service = "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: None, ports: [{port: 80}]}}";
    admin.apply("ops", &[job, claim, service, WEB].map(|manifest| format!("---\n{manifest}\n")).concat());
    let recreate = |manifest: String| admin.command("repair recreate -f - --yes").stdin(manifest).run();
    recreate(claim.replace("Once", "Many")).exits(2).says("the data on the volume");
    recreate(job.replace("a:1", "a:2"))
        .ok()
        .says("Its Pods are deleted")
        .never_says("controller-uid")
        .never_says("+ operand-");
    recreate(service.replace("clusterIP: None,", "")).ok();
    assert_ne!(admin.get("svc s")["spec"]["clusterIP"], "None");
    admin.kubectl("set env deploy/web -c app THEIRS=1").ok();
    recreate(WEB.replace("app: web", "app: other")).exits(2).says("was set by kubectl-set");
}

#[test]
fn a_stale_manager_is_dropped_or_its_fields_are_removed() {
    let admin = namespace("stale-manager");
    admin.apply("old", WEB);
    admin.apply(
        "new",
        &WEB.replace("      - {name: proxy, image: 'proxy:1'}\n", "")
            .replace(", env: [{name: MODE, value: 'a<b&c>'}]", ""),
    );
    let original = admin.get("deploy web");
    admin.operand("repair drop-manager deploy/web --manager olde --yes").exits(2).says("old (Apply)");
    admin.operand("repair drop-manager deploy/web --manager old --yes").ok().says("old (Apply) loses");
    let dropped = admin.get("deploy web");
    assert_eq!((&dropped["spec"], claims(&dropped).len()), (&original["spec"], 1));
    admin.operand("undo --yes").ok();
    assert_eq!(claims(&admin.get("deploy web")), claims(&original));
    admin.operand("repair drop-manager deploy/web --manager old --remove-fields --yes").ok();
    let left = containers(&admin);
    assert!(left[1].is_null() && left[0]["env"].is_null() && left[0]["image"] == "app:1");

    admin.apply("only", &config_map("a", json!({"k": "1"})));
    admin.operand("repair drop-manager cm/a --manager only --yes").exits(2).says("wiped");
}

#[test]
fn one_finalizer_is_removed() {
    let admin = namespace("finalizer");
    admin.apply("ops", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: [a.io/one, a.io/two]}}");
    admin.kubectl("delete cm a --wait=false").ok();
    let remove = |name: &str| admin.operand(&format!("repair remove-finalizer cm/a --finalizer a.io/{name} --yes"));
    remove("three").exits(2).says("it has a.io/one, a.io/two");
    remove("one").ok().says("left behind").says("cannot be taken back");
    assert_eq!(admin.get("cm a")["metadata"]["finalizers"], json!(["a.io/two"]));
    remove("two").ok().says("its last finalizer").says("deleted");
    admin.kubectl("get cm a").exits(1);
}

#[test]
fn an_object_is_restored_from_a_dump_without_its_dead_owner() {
    let admin = namespace("dump");
    admin.apply("ops", &config_map("owner", json!({})));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": admin.get("cm owner")["metadata"]["uid"]});
    let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "ownerReferences": [owner]}, "data": {"k": "1"}});
    admin.apply("ops", &child.to_string());
    admin.write("dump.json", admin.get("cm").to_string());
    admin.kubectl("delete cm a owner").ok();
    admin.operand("repair restore cm/a --recording dump.json --yes").ok().says("owner is gone");
    let restored = admin.get("cm a");
    assert!(restored["data"]["k"] == "1" && restored["metadata"]["ownerReferences"].is_null());
}
