//! What the UI's keys ask of the library.

use kubectl_operand::analysis::plan::{self, Repair, Suggested, editor};
use kubectl_operand::analysis::store::{Origin, Store, View};
use kubectl_operand::io::cluster::Driver;
use kubectl_operand::model::object::Detail;

use super::*;

/// Keeps a store current, as the UI does.
struct Screen<'a> {
    desk: &'a Desk,
    store: Store,
    driver: Driver,
}

impl<'a> Screen<'a> {
    fn of(desk: &'a Desk) -> Self {
        let _runtime = desk.runtime.enter();
        let mut driver = Driver::new(desk.cluster.clone());
        driver.go_live();
        Self { desk, store: Store::new(Origin::Cluster), driver }
    }

    fn until<T>(&mut self, reason: impl Fn(&View) -> Option<T>) -> T {
        let (_runtime, mut found) = (self.desk.runtime.enter(), None);
        eventually("the view", || {
            let now = jiff::Timestamp::now();
            std::iter::from_fn(|| self.driver.try_next()).for_each(|event| self.store.apply(now, event));
            let view = self.store.view(now);
            found = reason(&view);
            self.driver.want(&view.into_needs());
            found.is_some()
        });
        found.unwrap()
    }
}

#[test]
fn an_edit_of_a_stale_copy_keeps_what_others_did_since() {
    let admin = namespace("stale");
    admin.apply("helm", WEB);
    let (web, desk) = (shown(&admin.get("deploy web")), Desk::of(&admin));
    let text = editor::text(&web);
    assert!(editor::read(&web, &text.replace('\n', "\r\n")).unwrap().is_none());
    admin.kubectl("set env deploy/web -c app ADDED=1").ok();
    admin.kubectl("scale deploy web --replicas 5").ok();
    desk.write(editor::read(&web, &text.replace("app:1", "app:2")).unwrap().unwrap());
    let app = containers(&admin)[0].take();
    assert_eq!((&app["image"], &app["env"][1]["name"]), (&json!("app:2"), &json!("ADDED")));

    let preview = desk.preview(editor::read_field(&web, &".spec.replicas".parse().unwrap(), "3").unwrap());
    assert!(preview.review().steps[0].losses[0].text.contains("is now 5"));
    assert_eq!(preview.review().name_to_type(), Some("web"));
    let outcome = desk.runtime.block_on(preview.commit(Consent::Yes, |_| {}));
    assert!(matches!(outcome.end, End::Failed(_)) && admin.get("deploy web")["spec"]["replicas"] == 5);
}

#[test]
fn missing_rights_are_known_before_a_change_is_typed() {
    let admin = namespace("rights");
    admin.apply("ops", &config_map("a", json!({})));
    let reader =
        Plane::shared().user_in(&admin.namespace, "[{apiGroups: [''], resources: [configmaps], verbs: [get]}]");
    let (key, desk) = (shown(&admin.get("cm a")).key.clone(), Desk::of(&reader));
    assert_eq!(
        Screen::of(&desk).until(|view| plan::missing_right(view, &key)),
        "you may not patch configmaps in writes-rights"
    );
}

#[test]
fn an_object_that_was_seen_to_go_is_restored_with_its_managers() {
    let admin = namespace("restore");
    admin.apply("helm", &config_map("a", json!({"k": "1"})));
    let (original, desk) = (admin.get("cm a"), Desk::of(&admin));
    let (key, mut screen) = (shown(&original).key.clone(), Screen::of(&desk));
    screen.until(|view| view.get(&key).found());
    admin.kubectl("delete cm a").ok();
    let restore = screen.until(|view| match plan::repairs_for(view, &key).pop()?.choice {
        Suggested::Write(intent @ Intent::Repair(Repair::Restore { .. })) => Some(intent),
        _ => None,
    });
    let part = Object::decode(original.to_string().as_bytes(), None, Detail::Metadata).unwrap();
    let hollow = desk.writer.preview(Intent::Repair(Repair::Restore { last: Arc::new(part) }));
    assert!(desk.runtime.block_on(hollow).err().unwrap().message.contains("only a part"));
    desk.write(restore.clone());
    let restored = admin.get("cm a");
    assert_eq!((&restored["data"], claims(&restored)), (&original["data"], claims(&original)));
    assert!(desk.runtime.block_on(desk.writer.preview(restore)).err().unwrap().message.contains("exists"));
}
