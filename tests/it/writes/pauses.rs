use super::*;

/// Installs a kind that takes any spec, and applies one called `a`. Gives its name for a command line.
fn stage(admin: &Client, manager: &str, api_version: &str, kind: &str, more: Value) -> String {
    let name = define_open_kind(admin, api_version, kind);
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": {"size": 1}});
    json_patch::merge(&mut object, &more);
    admin.apply(manager, &object.to_string());
    format!("{name}/a")
}

fn repair(admin: &Client, words: &str) -> Run {
    admin.operand(&format!("repair {words} --yes --watch-after 0s"))
}

#[test]
fn a_resume_leaves_the_resource_as_it_was_before_the_pause() {
    let admin = namespace("pause");
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    for (api_version, kind, chosen, switch) in [
        (
            "kafka.strimzi.io/v1",
            "Kafka",
            annotated("strimzi.io/pause-reconciliation", "false"),
            "strimzi.io/pause-reconciliation",
        ),
        (
            "argoproj.io/v1alpha1",
            "Application",
            json!({"spec": {"syncPolicy": {"automated": {"enabled": false, "prune": true}}}}),
            "argocd.argoproj.io/skip-reconcile",
        ),
        ("postgresql.cnpg.io/v1", "Cluster", annotated("cnpg.io/reconcilePodSpec", "disabled"), "reconciliationLoop"),
        ("operator.openshift.io/v1", "Console", json!({}), ".spec.managementState"),
    ] {
        let name = stage(&admin, "ops", api_version, kind, chosen);
        let state = || {
            let object = admin.get(&name);
            (object["spec"].clone(), object["metadata"]["annotations"].clone(), claims(&object))
        };
        let before = state();
        repair(&admin, &format!("pause {name}")).ok().says(switch).says("Until it is resumed");
        assert_ne!(state(), before);
        repair(&admin, &format!("resume {name}")).ok();
        assert_eq!(state(), before, "{kind}");
    }
    let cluster = "clusters.postgresql.cnpg.io/a";
    repair(&admin, &format!("resume {cluster}")).exits(2).says("cnpg.io/reconcilePodSpec").says("--switch");
    repair(&admin, &format!("resume {cluster} --switch cnpg.io/reconcilePodSpec")).ok();
    assert!(admin.get(cluster)["metadata"]["annotations"].is_null());
}

#[test]
fn a_field_that_is_only_named_like_a_switch_is_never_written() {
    let admin = namespace("guessed-switch");
    let rings = Rings::install(&admin);
    let name = format!("{}/a", rings.name());
    admin.apply("ops", &rings.ring("v1", "a", json!({"size": 1})));
    repair(&admin, &format!("pause {name}")).exits(2).says("no pause switch");
    admin
        .kubectl(&format!("patch {name} --subresource status --type merge -p 'status: {{observedGeneration: 1}}'"))
        .ok();
    admin.apply("ops", &rings.ring("v1", "a", json!({"size": 2, "paused": true})));
    admin
        .operand(&format!("why {name} --fix --yes"))
        .exits(2)
        .says("seems to be paused")
        .says("no finding has a repair");
    repair(&admin, &format!("resume {name}")).exits(2).says("not known to be a pause");
    assert_eq!(rings.get(&admin, "v1")["spec"]["paused"], true);
}

#[test]
fn a_pause_is_out_of_fluxs_reach_or_is_refused() {
    let admin = namespace("flux");
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
    let deploy = |spec: Value| {
        let more = json!({"metadata": {"labels": labels}, "spec": spec});
        stage(&admin, "kustomize-controller", "source.toolkit.fluxcd.io/v1", "Bucket", more)
    };
    let name = deploy(json!({}));
    admin.operand(&format!("patch {name} --dry-run -p 'spec: {{size: 2}}'")).ok().says("Flux deploys it");
    repair(&admin, &format!("pause {name}")).ok();
    assert!(claims(&admin.get(&name)).iter().all(|claim| !claim[0].as_str().unwrap().starts_with("kubectl")));
    repair(&admin, &format!("resume {name}")).ok();

    deploy(json!({"suspend": false}));
    let refusal = repair(&admin, &format!("pause {name}")).exits(2).says("would undo the pause");
    follow_hint(&admin, &refusal).ok().says("Flux neither applies nor prunes");
    repair(&admin, &format!("pause {name}")).ok();
    assert_eq!(admin.get(&name)["spec"]["suspend"], true);
}
