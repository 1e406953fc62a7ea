//! Finds Nomad Autoscaler policies: in a job, standalone, in a job's templates, or bare.

mod checks;
pub(crate) mod hcl;
mod schedule;
mod source;

use serde_json::{Value, json};

use super::Found;
use super::draft::{Draft, Platform};
use super::fields::{Fields, one_or_many};
use crate::core::time::Span;

/// The old autoscaler's cooldown where a policy states none.
const COOLDOWN: Span = Span::minutes(5);

/// What surrounds a `scaling` block.
#[derive(Clone, Debug, Default)]
struct Around {
    label: Option<String>,
    namespace: Option<String>,
    job: Option<String>,
    group: Option<String>,
    count: Option<Value>,
}

/// Whether these are the items of a policy's `check`, with nothing around them.
pub(crate) fn is_list_of_checks(items: &[Value]) -> bool {
    !items.is_empty() && items.iter().all(is_check)
}

fn is_check(value: &Value) -> bool {
    value.as_object().is_some_and(|checks| {
        !checks.is_empty() && checks.values().all(|check| check[0].get("strategy").is_some())
    })
}

pub(crate) fn search(document: Value, found: &mut Vec<Found>) {
    let has = |keys: &[&str]| keys.iter().any(|key| document.get(key).is_some());
    let bare = if has(&["policy", "Policy"]) {
        document
    } else if has(&["check"]) {
        json!({"policy": document})
    } else if document.is_array() || is_check(&document) {
        json!({"policy": {"check": document}})
    } else {
        let document = if has(&["TaskGroups"]) { json!({"Job": document}) } else { document };
        let searched = document.is_object().then(|| search_file(Fields::new("", document)?, found));
        return found.extend(searched.and_then(Result::err).map(|cause| ("the file".into(), Err(cause))));
    };
    found.push(read(bare, Around::default()));
}

fn search_file(mut file: Fields, found: &mut Vec<Found>) -> Result<(), String> {
    if file.has("Job") {
        let mut job = file.block("Job")?;
        let name = job.text("ID")?.or(job.text("Name")?);
        let groups =
            job.list("TaskGroups")?.into_iter().map(|mut group| Ok((group.required("Name")?, group)));
        search_job(name, job, groups.collect::<Result<_, String>>()?, found)?;
    }
    for (label, mut job) in file.labelled("job")? {
        let (name, groups) = (job.text("id")?.unwrap_or(label), job.labelled("group")?);
        if job.has("dynamic") {
            found.push((
                format!("job {name}"),
                Err("`dynamic` blocks are not expanded: import the output of `nomad job run -output`".into()),
            ));
        }
        search_job(Some(name), job, groups, found)?;
    }
    for (group, fields) in file.labelled("group")? {
        search_group(fields, Around { group: Some(group), ..Around::default() }, found)?;
    }
    for block in one_or_many(file.take("scaling").unwrap_or_default()) {
        if ["policy", "Policy", "max", "Max"].iter().any(|key| block.get(key).is_some()) {
            found.push(read(block, Around::default()));
            continue;
        }
        for (label, body) in block.as_object().into_iter().flatten() {
            found.push(read(body.clone(), Around { label: Some(label.clone()), ..Around::default() }));
        }
    }
    Ok(())
}

fn search_job(
    name: Option<String>,
    mut job: Fields,
    groups: Vec<(String, Fields)>,
    found: &mut Vec<Found>,
) -> Result<(), String> {
    let around = Around { namespace: job.text("namespace")?, job: name, ..Around::default() };
    groups.into_iter().try_for_each(|(name, group)| {
        search_group(group, Around { group: Some(name), ..around.clone() }, found)
    })
}

fn search_group(mut group: Fields, around: Around, found: &mut Vec<Found>) -> Result<(), String> {
    if let Some(scaling) = group.take("scaling") {
        found.push(read(scaling, Around { count: group.take("count"), ..around }));
    }
    let listed = group.list("Tasks")?.into_iter().map(|mut task| Ok((task.required("Name")?, task)));
    let listed = listed.collect::<Result<Vec<_>, String>>()?;
    for (name, mut task) in group.labelled("task")?.into_iter().chain(listed) {
        if ["scaling", "ScalingPolicies"].iter().any(|key| task.take(key).is_some_and(|v| v != json!([]))) {
            let cause = "it sizes a task's CPU or memory, and evenkeel only sets counts";
            found.push((format!("the scaling block of task {name}"), Err(cause.into())));
        }
        for mut template in task.list("template")?.into_iter().chain(task.list("Templates")?) {
            let data = template.take("data").or(template.take("EmbeddedTmpl")).unwrap_or_default();
            search_template(data.as_str().or(data[hcl::RAW].as_str()).unwrap_or_default(), &name, found);
        }
    }
    Ok(())
}

/// The autoscaler's own job usually carries the standalone policies as templates.
fn search_template(text: &str, task: &str, found: &mut Vec<Found>) {
    if text.lines().any(|line| line.trim_start().starts_with("scaling \"")) {
        match hcl::parse(text) {
            Ok(body) => search(body, found),
            Err((_, cause)) => {
                found.push((format!("a template of task {task}"), Err(format!("{cause}: render it first"))));
            }
        }
    }
}

fn read(scaling: Value, around: Around) -> Found {
    let place = match (&around.label, &around.job, &around.group) {
        (Some(label), ..) => format!("scaling {label}"),
        (_, Some(job), Some(group)) => format!("job {job}, group {group}"),
        _ => "a Nomad scaling policy".into(),
    };
    let mut drafted = Fields::new("", scaling.clone()).and_then(|scaling| draft(scaling, around));
    if let Ok(draft) = &mut drafted {
        draft.source = scaling;
    }
    (place, drafted)
}

fn draft(mut scaling: Fields, mut around: Around) -> Result<Draft, String> {
    let mut draft = Draft::default();
    (draft.min, draft.max) = (scaling.count("min")?, scaling.count("max")?);
    if draft.min.is_none() && around.group.is_some() {
        draft.min = Fields::new("", json!({"count": around.count}))?.count("count")?;
    } else if around.label.is_some() {
        draft.min.get_or_insert(0);
    }
    if let Some(kind) = scaling.text("type")?.filter(|kind| kind.starts_with("vertical")) {
        return Err(format!("a {kind} policy sizes a task, and evenkeel only sets counts"));
    }
    let is_enabled = scaling.parsed("enabled")?.unwrap_or(around.label.is_none());
    scaling.skip(&["ID", "Namespace", "CreateIndex", "ModifyIndex"]);
    let mut policy = scaling.block("policy")?;
    around.take_from(&mut scaling.block("target")?)?;
    let scales_nodes = read_target(&mut policy, &mut around, &mut draft)?;
    around.name(&mut draft, scales_nodes);

    draft.every = policy.parsed("evaluation_interval")?;
    let (cooldown, after_up) =
        (policy.parsed::<Span>("cooldown")?, policy.parsed::<Span>("cooldown_on_scale_up")?);
    // There was one timer for both directions, so the wait after a scale-out held back a scale-in too.
    draft.down.cooldown = Some(cooldown.unwrap_or(COOLDOWN)).max(after_up);
    let has_steps = checks::read(&mut policy, &mut draft)?;
    // Capacity is never ordered twice, so only steps need the default cooldown to pace them.
    draft.up.cooldown = after_up.or(cooldown).or(has_steps.then_some(COOLDOWN));
    if !is_enabled {
        draft.freeze();
        draft.note("the policy was not enabled: remove `up.enabled` and `down.enabled` to let it scale");
    }
    policy.skip(&["on_check_error"]);
    policy.close(&mut draft);
    scaling.close(&mut draft);
    Ok(draft)
}

/// Says whether the target is a group of nodes.
fn read_target(policy: &mut Fields, around: &mut Around, draft: &mut Draft) -> Result<bool, String> {
    let mut targets = policy.labelled("target")?;
    if targets.len() > 1 {
        return Err("policy.target: there may be only one".into());
    }
    let Some((plugin, mut target)) = targets.pop() else { return Ok(false) };
    around.take_from(&mut target)?;
    let scales_nodes = around.group.is_none();
    if scales_nodes {
        draft.note(format!(
            "target {plugin} is imported as a plain count, for `evenkeel connect exec` or `webhook` to set. \
             Nothing drains its nodes, and an average needs a task event for each node. A pool policy \
             does both: see docs/nomad.md"
        ));
    } else if !plugin.starts_with("nomad") {
        draft.note(format!("not carried over: the target plugin {plugin}"));
    }
    target.close(draft);
    Ok(scales_nodes)
}

impl Around {
    fn take_from(&mut self, target: &mut Fields) -> Result<(), String> {
        self.namespace = target.text("Namespace")?.or(self.namespace.take());
        self.job = target.text("Job")?.or(self.job.take());
        self.group = target.text("Group")?.or(self.group.take());
        Ok(())
    }

    fn name(self, draft: &mut Draft, scales_nodes: bool) {
        draft.name = match (&self.job, &self.group) {
            (Some(job), Some(group)) if self.label.is_none() && job != group => format!("{job}/{group}"),
            _ => self.label.or(self.group.clone()).unwrap_or_default(),
        };
        if let (Some(job), Some(group)) = (self.job, self.group) {
            let target = json!({"job": job, "group": group, "namespace": self.namespace});
            draft.platform = Platform::Known("nomad", target);
        } else if !scales_nodes {
            draft.note("the file names no job and group: give them to `evenkeel connect nomad --target`");
        }
        draft.namespace = self.namespace;
    }
}
