//! Seeded Kubernetes objects, from so few labels that their rules often meet.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub const NODES: usize = 16;
pub const NAMESPACES: [&str; 2] = ["red", "blue"];
/// In each namespace.
pub const VOLUMES: usize = 3;

const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const TOPOLOGY_KEYS: [&str; 3] = [ZONE, HOSTNAME, "rack"];
const ZONES: [&str; 3] = ["a", "b", "c"];
const APPS: [&str; 4] = ["web", "db", "cache", "queue"];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const GPU: &str = "example.com/gpu";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Random {
    seed: u64,
    numbers: StdRng,
}

/// Without the fields that are `null`, at any depth.
fn compact(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(|field| *field = compact(field.take()));
        }
        Value::Array(entries) => entries.iter_mut().for_each(|entry| *entry = compact(entry.take())),
        _ => {}
    }
    value
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { seed, numbers: StdRng::seed_from_u64(seed) }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.numbers.random_range(0..choices.len())].clone()
    }

    fn maybe<T>(&mut self, chance: f64, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.numbers.random_bool(chance).then(|| make(self))
    }

    fn maybe_one<T: Clone>(&mut self, chance: f64, choices: &[T]) -> Option<T> {
        self.maybe(chance, |random| random.pick(choices))
    }

    /// One or two.
    fn some<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.pick(&[1, 1, 2])).map(|_| make(self)).collect()
    }

    fn node_name(&mut self) -> String {
        format!("node-{}", self.numbers.random_range(0..NODES))
    }

    pub fn node(&mut self, number: usize) -> Value {
        let name = format!("node-{number}");
        let labels = json!({
            HOSTNAME: self.maybe(0.95, |_| &name), ZONE: self.maybe_one(0.9, &ZONES), "rack": self.maybe_one(0.8, &["1", "2", "3", "10", "x"]),
            "disk": self.maybe_one(0.7, &["ssd", "hdd"]),
        });
        let taints = ["gpu", "spot"].map(|key| {
            self.maybe(0.15, |random| json!({"key": key, "value": random.pick(&["", "true"]), "effect": random.pick(&EFFECTS)}))
        });
        let has = json!({
            "cpu": self.pick(&["1", "2", "3500m", "8"]), "memory": self.pick(&["2Gi", "4G", "16Gi"]), "pods": self.pick(&["2", "4", "110", "110"]),
            "ephemeral-storage": self.pick(&["3Gi", "100G"]), GPU: self.maybe_one(0.4, &["0", "1", "4"]),
        });
        // The node controller, which does not run here, gives a cordoned node this taint.
        let cordon =
            self.maybe(0.05, |_| json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}));
        let is_cordoned = cordon.is_some();
        let taints: Vec<Value> = taints.into_iter().chain([cordon]).flatten().collect();
        compact(json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": is_cordoned},
            "status": {"capacity": has, "allocatable": has, "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    }

    fn claim_name(&self, number: usize) -> String {
        format!("data-{}-{number}", self.seed)
    }

    /// A volume, and the claim that is bound to it.
    pub fn volume(&mut self, namespace: &str, number: usize) -> (Value, Value) {
        let (claim, size, modes) = (self.claim_name(number), json!({"storage": "1Gi"}), ["ReadWriteMany"]);
        let name = format!("{namespace}-{claim}");
        let term = |random: &mut Self| json!({"matchExpressions": random.some(Self::node_requirement)});
        let reach = self.maybe(0.7, |random| json!({"required": {"nodeSelectorTerms": random.some(term)}}));
        let volume = json!({
            "metadata": {"name": name, "labels": {ZONE: self.maybe_one(0.3, &["a", "b__c"])}},
            "spec": {"capacity": size, "accessModes": modes, "claimRef": {"namespace": namespace, "name": claim},
                     "csi": {"driver": "disk.example.com", "volumeHandle": name}, "nodeAffinity": reach},
        });
        let claim = json!({
            "metadata": {"name": claim, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name},
        });
        (compact(volume), claim)
    }

    fn node_requirement(&mut self) -> Value {
        let (key, operator, values) = match self.numbers.random_range(0..4) {
            0 => (ZONE, self.pick(&["In", "NotIn"]), self.some(|random| random.pick(&ZONES))),
            1 => ("disk", self.pick(&["In", "NotIn"]), vec![self.pick(&["ssd", "hdd"])]),
            2 => (
                self.pick(&["disk", "rack", ZONE]),
                self.pick(&["Exists", "Exists", "DoesNotExist"]),
                Vec::new(),
            ),
            _ => ("rack", self.pick(&["Gt", "Lt"]), vec![self.pick(&["1", "2", "3"])]),
        };
        json!({"key": key, "operator": operator, "values": values})
    }

    fn node_term(&mut self) -> Value {
        let by_name = |random: &mut Self| json!([{"key": "metadata.name", "operator": random.pick(&["In", "NotIn", "NotIn"]), "values": [random.node_name()]}]);
        json!({"matchExpressions": self.maybe(0.85, |random| random.some(Self::node_requirement)), "matchFields": self.maybe(0.2, by_name)})
    }

    /// It never reads `tier`, which is left to `matchLabelKeys`.
    fn selector(&mut self, own: &str) -> Value {
        let by_app = |operator: &str, apps: Vec<&str>| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": apps}]});
        match self.numbers.random_range(0..20) {
            0 => Value::Null,
            1 => json!({}),
            2 => by_app("NotIn", self.some(|random| random.pick(&APPS))),
            3 => by_app(self.pick(&["Exists", "DoesNotExist"]), Vec::new()),
            4..=7 => by_app("In", self.some(|random| random.pick(&APPS))),
            8..=11 => json!({"matchLabels": {"app": self.pick(&APPS)}}),
            _ => json!({"matchLabels": {"app": own}}),
        }
    }

    fn affinity_term(&mut self, own: &str, keys: &[&str]) -> Value {
        let selector = self.selector(own);
        let mut term = json!({
            "topologyKey": self.pick(keys), "labelSelector": selector,
            "namespaces": self.maybe(0.2, |random| [random.pick(&NAMESPACES)]),
            "namespaceSelector": self.maybe_one(0.2, &[json!({}), json!({"matchLabels": {"team": "blue"}}), json!({"matchLabels": {"team": "none"}})]),
        });
        if let Some(field) =
            self.maybe_one(0.2, &["matchLabelKeys", "mismatchLabelKeys"]).filter(|_| !selector.is_null())
        {
            term[field] = json!(["tier"]);
        }
        term
    }

    fn spread(&mut self, own: &str, key: &str) -> Value {
        let (selector, is_required) = (self.selector(own), self.numbers.random_bool(0.9));
        json!({
            "topologyKey": key, "labelSelector": selector, "maxSkew": self.pick(&[1, 1, 2]),
            "whenUnsatisfiable": if is_required { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": self.maybe_one(0.25, &[2, 3, 4]).filter(|_| is_required),
            "matchLabelKeys": self.maybe(0.2, |_| ["tier"]).filter(|_| !selector.is_null()),
            "nodeAffinityPolicy": self.maybe_one(0.4, &["Honor", "Ignore"]), "nodeTaintsPolicy": self.maybe_one(0.4, &["Honor", "Ignore"]),
        })
    }

    fn toleration(&mut self) -> Value {
        let (key, effect) = (
            self.maybe_one(0.85, &["gpu", "spot", "node.kubernetes.io/unschedulable"]),
            self.maybe_one(0.5, &EFFECTS),
        );
        match self.maybe_one(0.5, &["", "true"]).filter(|_| key.is_some()) {
            Some(value) => json!({"key": key, "operator": "Equal", "value": value, "effect": effect}),
            None => json!({"key": key, "operator": "Exists", "effect": effect}),
        }
    }

    fn container(&mut self, name: &str, port: u16) -> Value {
        let gpus = self.maybe_one(0.06, &["1", "2"]);
        let requests = json!({
            "cpu": self.maybe_one(0.7, &["100m", "250m", "500m", "1"]), "memory": self.maybe_one(0.5, &["128Mi", "1Gi", "1G"]),
            "ephemeral-storage": self.maybe_one(0.1, &["1Gi", "2G"]), GPU: gpus,
        });
        let ports = self.maybe(0.2, |random| {
            json!([{"containerPort": 80, "hostPort": port, "protocol": random.maybe_one(0.4, &["TCP", "UDP"]),
                    "hostIP": random.maybe_one(0.5, &["0.0.0.0", "10.0.0.1", "10.0.0.2"])}])
        });
        json!({"name": name, "image": "none", "ports": ports, "resources": {"requests": requests, "limits": {GPU: gpus}}})
    }

    /// With its namespace. One that is bound went there with no regard for its rules.
    pub fn pod(&mut self, number: usize, is_bound: bool) -> (&'static str, Value) {
        let app = self.pick(&APPS);
        let labels = json!({"number": number.to_string(), "app": self.maybe(0.9, |_| app), "tier": self.maybe_one(0.7, &["old", "new"])});
        // A bound pod that avoids a whole zone leaves little for the other rules to decide.
        let avoided_by =
            if is_bound { &[HOSTNAME, HOSTNAME, HOSTNAME, "rack", ZONE][..] } else { &TOPOLOGY_KEYS };
        let affinity = json!({
            "nodeAffinity": self.maybe(0.3, |random| json!({REQUIRED: {"nodeSelectorTerms": random.some(Self::node_term)}})),
            "podAffinity": self.maybe(0.25, |random| json!({REQUIRED: random.some(|random| random.affinity_term(app, &TOPOLOGY_KEYS))})),
            "podAntiAffinity": self.maybe(0.2, |random| json!({REQUIRED: random.some(|random| random.affinity_term(app, avoided_by))})),
        });
        let spreads = TOPOLOGY_KEYS.map(|key| self.maybe(0.2, |random| random.spread(app, key)));
        let init = self.maybe(0.25, |random| {
            let mut init = random.container("init", 8443);
            init["restartPolicy"] = json!(random.maybe(0.5, |_| "Always"));
            [init]
        });
        let volumes = self.maybe(0.15, |random| {
            let claim = random.numbers.random_range(0..VOLUMES);
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": random.claim_name(claim)}}])
        });
        let spec = json!({
            "nodeName": is_bound.then(|| self.node_name()), "containers": [self.container("app", 443)], "initContainers": init,
            "nodeSelector": {"disk": self.maybe_one(0.1, &["ssd", "hdd"])}, "affinity": affinity, "volumes": volumes,
            "tolerations": self.maybe(0.5, |random| random.some(Self::toleration)),
            "topologySpreadConstraints": spreads.into_iter().flatten().collect::<Value>(),
        });
        let pod = json!({"metadata": {"name": format!("pod-{number}"), "labels": labels}, "spec": spec});
        (self.pick(&[NAMESPACES[0], NAMESPACES[0], NAMESPACES[1]]), compact(pod))
    }
}
