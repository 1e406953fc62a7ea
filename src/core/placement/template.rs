//! What each group's next node will be like.

use super::filter::{self, Filter};
use super::hosts::{Host, HostIndex};
use super::space::{self, Amounts, Space};
use super::task::Shape;
use crate::core::limits;
use crate::core::name::Name;

/// One bit for each group, in the policy's order.
pub(crate) type GroupSet = u128;
const _: () = assert!(limits::LIST <= GroupSet::BITS as usize);

/// One for each group, or one for each zone of a group that spans several.
#[derive(Debug, Default)]
pub(crate) struct Templates {
    index: HostIndex,
    /// Each with the template that it runs on.
    daemons: Vec<(usize, Name, Shape)>,
    /// The groups that suit a task with no filters of its own.
    untainted: GroupSet,
}

impl Templates {
    /// Each daemon goes on the templates that its filters allow.
    pub(crate) fn new<'a>(hosts: Vec<Host>, daemons: impl Iterator<Item = (&'a Name, &'a Shape)>) -> Self {
        let untainted = groups_of(hosts.iter().filter(|host| host.repelling_taints().is_empty()));
        let (index, mut placed) = (HostIndex::new(hosts), Vec::new());
        for (target, shape) in daemons {
            let suitable = filter::passing_all(Filter::all_of(shape), &index);
            placed.extend(suitable.ones().map(|template| (template, target.clone(), shape.clone())));
        }
        Self { index, daemons: placed, untainted }
    }

    pub(crate) fn hosts(&self) -> &[Host] {
        &self.index.hosts
    }

    pub(crate) fn daemons(&self) -> impl Iterator<Item = (usize, &Name, &Shape)> {
        self.daemons.iter().map(|(template, target, shape)| (*template, target, shape))
    }

    /// By group: the most that the daemons of one of its templates take.
    pub(crate) fn daemon_loads(&self, groups: usize, space: &Space) -> Vec<Amounts> {
        let (mut each, mut most) = (vec![space.zero(); self.hosts().len()], vec![space.zero(); groups]);
        for (template, _, shape) in self.daemons() {
            space::add(
                &mut each[template],
                &space.with_tasks(space.measure(shape.resources.iter()), 1.0),
                1.0,
            );
        }
        for (group, load) in self.hosts().iter().filter_map(|host| host.template_of).zip(each) {
            space::raise(&mut most[group], &load);
        }
        most
    }

    /// The groups whose labels and taints allow such a task.
    pub(crate) fn suiting(&self, shape: &Shape) -> GroupSet {
        if shape.requires.is_none() && shape.constraints.is_none() {
            return self.untainted;
        }
        let suitable = filter::passing_all(Filter::all_of(shape), &self.index);
        groups_of(suitable.ones().map(|template| &self.index.hosts[template]))
    }
}

fn groups_of<'a>(templates: impl Iterator<Item = &'a Host>) -> GroupSet {
    templates.filter_map(|host| host.template_of).fold(0, |set, group| set | 1 << group)
}
