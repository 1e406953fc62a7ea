//! An Auto Scaling group in evenkeel's terms. There is no I/O here.

use serde_json::Value;

use crate::connect::clouds::{count, each, text};
use crate::connect::pools::groups::{Group, Machine, MachineState};
use crate::core::time::Timestamp;

pub(crate) fn name(group: &Value) -> &str {
    text(&group["AutoScalingGroupName"])
}

pub(crate) fn tags(group: &Value) -> impl Iterator<Item = (&str, &str)> {
    each(&group["Tags"]).map(|tag| (text(&tag["Key"]), text(&tag["Value"])))
}

/// A group has a `Status` only while it is being deleted.
pub(crate) fn is_live(group: &Value) -> bool {
    text(&group["Status"]).is_empty()
}

/// The instance types, or the requirements, of a mixed instances policy.
pub(super) fn overrides(group: &Value) -> impl Iterator<Item = &Value> {
    each(&group["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"])
}

/// Whether its size counts something else than instances: weights, cores or memory.
pub(crate) fn is_weighted(group: &Value) -> bool {
    !matches!(text(&group["DesiredCapacityType"]), "" | "units")
        || overrides(group).any(|choice| count(&choice["WeightedCapacity"]).is_some_and(|weight| weight != 1))
}

pub(super) fn is_suspended(group: &Value, process: &str) -> bool {
    each(&group["SuspendedProcesses"]).any(|suspended| suspended["ProcessName"] == process)
}

pub(super) fn parse(group: &Value) -> Group {
    let suspension =
        |process| is_suspended(group, process).then(|| format!("its process {process} is suspended"));
    Group {
        id: name(group).into(),
        size: count(&group["DesiredCapacity"]),
        min: count(&group["MinSize"]).unwrap_or(0),
        max: count(&group["MaxSize"]),
        machines: each(&group["Instances"]).filter_map(machine).collect(),
        no_scale_out: suspension("Launch"),
        no_scale_in: suspension("Terminate"),
        ..Group::default()
    }
}

/// `None` for an instance that has been set aside, or that waits in a warm pool.
fn machine(instance: &Value) -> Option<Machine> {
    // A lifecycle hook adds a step, as in `Pending:Wait`.
    let state = match text(&instance["LifecycleState"]).split(':').next()? {
        "EnteringStandby" | "Standby" | "Detaching" | "Detached" | "Warmed" => return None,
        "Pending" => MachineState::Launching,
        "Terminating" | "Terminated" => MachineState::Leaving,
        _ => MachineState::Running,
    };
    let (id, protection) = (text(&instance["InstanceId"]).to_owned(), &instance["ProtectedFromScaleIn"]);
    let is_protected = *protection == true || *protection == "true";
    Some(Machine { keys: vec![id.clone()], id, state, is_protected, ..Machine::default() })
}

/// Why the newest launch since an order has failed, if it has. After a failure in one zone the
/// group tries another, and that may yet succeed.
pub(super) fn launch_failure<'a>(
    activities: impl Iterator<Item = &'a Value>,
    since: Timestamp,
) -> Option<String> {
    let has_failed = |activity: &Value| matches!(text(&activity["StatusCode"]), "Failed" | "Cancelled");
    let launches = activities.filter(|activity| text(&activity["Description"]).starts_with("Launching"));
    let dated =
        launches.filter_map(|launch| Some((text(&launch["StartTime"]).parse::<Timestamp>().ok()?, launch)));
    let (started, newest) = dated.max_by_key(|(started, launch)| (*started, has_failed(launch)))?;
    let cause = newest["StatusMessage"].as_str().unwrap_or(text(&newest["Description"]));
    (started >= since.whole_seconds() && has_failed(newest)).then(|| cause.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_instances_that_are_coming_or_in_service_hold_a_place() {
        let states = "Pending:Wait InService Quarantined ReplacingRootVolume Terminating:Wait Terminating:Retained \
                      Terminated Standby Detaching Warmed:Pending";
        let instances: Value =
            states.split(' ').map(|state| json!({"InstanceId": state, "LifecycleState": state})).collect();
        let group = parse(&json!({"DesiredCapacity": "6", "Instances": instances}));
        assert_eq!((group.counted().count(), group.machines.len(), group.unlaunched()), (4, 7, 2));
    }

    #[test]
    fn weights_and_other_units_are_told_from_instances() {
        let mixed = |weight| json!({"MixedInstancesPolicy": {"LaunchTemplate": {"Overrides": [{"WeightedCapacity": weight}, {}]}}});
        assert!(is_weighted(&mixed("2")) && is_weighted(&json!({"DesiredCapacityType": "vcpu"})));
        assert!(!is_weighted(&mixed("1")) && !is_weighted(&json!({"DesiredCapacityType": "units"})));
    }

    #[test]
    fn a_failure_counts_if_it_is_the_newest_launch_and_follows_the_order() {
        let failure = |activities: &[(&str, &str, u32)]| {
            let activities = activities.iter().map(|(what, status, second)| {
                json!({"Description": what, "StatusCode": status, "StatusMessage": "no stock", "StartTime": format!("1970-01-01T00:00:{second}.000Z")})
            });
            launch_failure(each(&activities.collect()), Timestamp::from_secs_f64(20.5))
        };
        let (launch, end) = ("Launching a new EC2 instance", "Terminating EC2 instance: i-1");
        assert_eq!(failure(&[(end, "Successful", 40), (launch, "Failed", 20)]).as_deref(), Some("no stock"));
        assert!(failure(&[(launch, "Successful", 30), (launch, "Cancelled", 30)]).is_some());
        assert_eq!(failure(&[(launch, "Failed", 19)]), None);
        assert_eq!(failure(&[(launch, "PreInService", 31), (launch, "Failed", 30)]), None);
        assert_eq!(failure(&[(end, "Failed", 30)]), None);
    }
}
