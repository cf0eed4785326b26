//! A thousand of our writes, each with a rival's before, during or after its review.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use kubectl_operand::analysis::plan::PatchType;

use super::*;

/// Writes far faster than kubectl can.
#[derive(Clone)]
pub(super) struct Rival {
    client: kube::Client,
    namespace: String,
}

impl Rival {
    pub async fn of(user: &Client) -> Self {
        let file = kube::config::Kubeconfig::read_from(user.kubeconfig()).unwrap();
        let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
        Self { client: config.try_into().unwrap(), namespace: user.namespace.clone() }
    }

    async fn send(&self, method: &str, path: &str, media: &str, body: String) -> Value {
        let request = http::Request::builder().method(method).uri(path.replace("{ns}", &self.namespace));
        self.client.request(request.header("Content-Type", media).body(body.into_bytes()).unwrap()).await.unwrap()
    }

    pub async fn patch(&self, path: &str, operations: Value) {
        self.send(
            "PATCH",
            &format!("{path}?fieldManager=rival"),
            "application/json-patch+json",
            operations.to_string(),
        )
        .await;
    }

    async fn get(&self, path: &str) -> Value {
        self.send("GET", path, "application/json", String::new()).await
    }
}

struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % sides
    }
}

/// What a ring must hold if no write is lost.
#[derive(Debug, Default, PartialEq)]
struct Model {
    members: BTreeMap<String, u64>,
    seeds: BTreeSet<String>,
    options: BTreeSet<String>,
}

impl Model {
    fn of(spec: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        Self {
            members: spec["members"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (text(&it["name"]), it["weight"].as_u64().unwrap()))
                .collect(),
            seeds: spec["seeds"].as_array().unwrap().iter().map(text).collect(),
            options: spec["options"].as_object().unwrap().keys().cloned().collect(),
        }
    }

    /// New items go in front, which moves every index that we may have worked out.
    fn theirs(&mut self, dice: &mut Dice, turn: u64) -> Value {
        let name = format!("r{turn}");
        let (path, value) = match dice.roll(3) {
            0 => {
                (
                    self.members.insert(name.clone(), turn),
                    ("/spec/members/0".to_owned(), json!({"name": name, "weight": turn})),
                )
                    .1
            }
            1 => (self.seeds.insert(name.clone()), ("/spec/seeds/0".to_owned(), json!(name))).1,
            _ => (self.options.insert(name.clone()), (format!("/spec/options/{name}"), json!("r"))).1,
        };
        json!([{"op": "add", "path": path, "value": value}])
    }

    /// A strategic patch, or else the seed that an edit is to add.
    fn ours(&mut self, dice: &mut Dice, turn: u64) -> Result<Value, String> {
        let name = format!("o{turn}");
        let own = self.members.keys().rfind(|name| name.starts_with('o')).cloned();
        match (dice.roll(5), own) {
            (0, _) => {
                self.seeds.insert(name.clone());
                Err(name)
            }
            (1, _) => {
                self.options.insert(name.clone());
                Ok(json!({"options": {name: "o"}}))
            }
            (2, Some(own)) => {
                self.members.remove(&own);
                Ok(json!({"members": [{"name": own, "$patch": "delete"}]}))
            }
            (roll, own) => {
                let name = own.filter(|_| roll == 3).unwrap_or(name);
                self.members.insert(name.clone(), turn);
                Ok(json!({"members": [{"name": name, "weight": turn}]}))
            }
        }
    }
}

/// Says how often a review had to be shown again.
async fn duel(writer: &Writer, rival: &Rival, path: &str, seed: u64, turns: u64) -> usize {
    let (mut dice, mut model, mut repeats) = (Dice(seed), Model::default(), 0);
    for turn in 0..turns {
        let (ours, mut theirs) = (model.ours(&mut dice, turn), Some(model.theirs(&mut dice, turn)));
        let (is_racing, delay) = (dice.roll(2) == 0, Duration::from_millis(dice.roll(60)));
        let racer = theirs.take_if(|_| is_racing).map(|operations| {
            let (rival, path) = (rival.clone(), path.to_owned());
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                rival.patch(&path, operations).await;
            })
        });
        loop {
            let mut ring = rival.get(path).await;
            let seen = shown(&ring);
            let intent = match &ours {
                Ok(spec) => Intent::Patch {
                    object: seen.key.clone(),
                    version: None,
                    kind: PatchType::Strategic,
                    patch: Arc::new(json!({"spec": spec})),
                },
                Err(seed) => {
                    ring["spec"]["seeds"].as_array_mut().unwrap().push(json!(seed));
                    Intent::Edit { shown: seen, edited: Arc::new(ring) }
                }
            };
            let preview = writer.preview(intent).await.unwrap();
            if let Some(operations) = theirs.take() {
                rival.patch(path, operations).await;
            }
            let is_lossy = preview.review().needs_force();
            match preview.commit(Consent::Yes, |_| {}).await.end {
                End::Done => break,
                End::Failed(error) if !is_lossy => panic!("seed {seed}, turn {turn}: {error}"),
                End::Failed(_) | End::Changed(_) => repeats += 1,
            }
        }
        futures::future::OptionFuture::from(racer).await.transpose().unwrap();
    }
    assert_eq!(Model::of(&rival.get(path).await["spec"]), model, "seed {seed}");
    repeats
}

#[test]
fn a_thousand_writes_against_a_rival_lose_nothing_of_either() {
    const RINGS: u64 = 50;
    let admin = namespace("rival");
    let rings = Rings::install(&admin);
    let ring = |seed| rings.ring("v1", &format!("r{seed}"), json!({"members": [], "seeds": [], "options": {}}));
    admin.feed("create", &(0..RINGS).map(ring).collect::<String>());
    let desk = Desk::of(&admin);
    let repeats: Vec<_> = desk.runtime.block_on(async {
        let (writer, rival) = (&desk.writer, &Rival::of(&admin).await);
        let paths: Vec<_> = (0..RINGS).map(|seed| rings.path("v1", &format!("r{seed}"))).collect();
        let duels = (0..).zip(&paths).map(|(seed, path)| duel(writer, rival, path, seed, 1000 / RINGS));
        futures::stream::iter(duels).buffer_unordered(4).collect().await
    });
    let repeats: usize = repeats.iter().sum();
    assert!((10..200).contains(&repeats), "only collisions in the list without keys are reviewed again: {repeats}");
    assert_eq!(desk.runtime.block_on(desk.writer.past()).unwrap().len(), 200);
}
