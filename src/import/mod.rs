//! Turns the policies of other autoscalers into evenkeel's. Each reader takes the fields that it
//! understands out of a [`fields::Fields`], and whatever is left is named in a note.

mod draft;
mod fields;
mod kubernetes;
mod nomad;
mod pools;
mod promql;
mod render;
mod resource;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::draft::Draft;
pub use self::draft::Imported;
use self::kubernetes::Catalog;
pub use self::pools::discover;
pub(crate) use self::render::{merge, yaml};
pub use self::resource::Resource;
use crate::core::name::Name;
use crate::files::{self, BadFile, Documents, YAML_BYTES};

/// What the command line says that the files may not.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The name of the one policy, or which of several to take.
    pub service: Option<Name>,
    pub max: Option<u32>,
    /// Whether node groups are read too, as pools.
    pub pools: bool,
}

/// All that came of some files.
#[derive(Debug, Default)]
pub struct Report {
    pub imported: Vec<Imported>,
    pub refused: Vec<BadFile>,
    /// Files that could be read and hold no policy.
    pub empty: Vec<BadFile>,
}

/// A policy that a file holds: where in the file, and what it became or why it could not.
type Found = (String, Result<Draft, String>);

pub fn import(paths: &[PathBuf], options: &Options) -> Report {
    let read = |path| files::read_text(path, YAML_BYTES).and_then(|text| parse(path, text));
    gather(paths.iter().map(PathBuf::as_path).map(|path| (path, read(path))), options)
}

/// [`import`], for objects that a platform's API gave. `origin` stands for the file's name.
pub fn import_objects(origin: &str, objects: Vec<Value>, options: &Options) -> Report {
    gather([(Path::new(origin), Ok(objects))].into_iter(), options)
}

fn gather<'a>(
    files: impl Iterator<Item = (&'a Path, Result<Vec<Value>, BadFile>)>,
    options: &Options,
) -> Report {
    let (mut report, mut drafts) = (Report::default(), Vec::new());
    // A ScaledObject may refer to objects in any of the files.
    let (mut catalog, mut groups) = (Catalog::default(), pools::NodeGroups::default());
    let files = files.map(|(path, documents)| {
        let is_supporting = documents
            .iter()
            .flatten()
            .filter(|document| catalog.add(document) | (options.pools && groups.add(path, document)))
            .count()
            > 0;
        (path, documents, is_supporting)
    });
    for (path, documents, is_supporting) in Vec::from_iter(files) {
        let found = documents.map(|documents| {
            let mut found = Vec::new();
            documents.into_iter().for_each(|document| search(document, &catalog, &mut found));
            found
        });
        match found {
            Err(error) => report.refused.push(error),
            Ok(found) if found.is_empty() && !is_supporting => {
                let cause = "holds no HorizontalPodAutoscaler (other than KEDA's own), ScaledObject or Nomad scaling policy, and no node group that cluster-autoscaler would find";
                report.empty.push(BadFile::new(path, None, cause));
            }
            Ok(found) => {
                for (place, draft) in found {
                    match draft {
                        Ok(draft) => drafts.push((BadFile::new(path, None, place), draft)),
                        Err(why) => report.refused.push(BadFile::new(path, None, format!("{place}: {why}"))),
                    }
                }
            }
        }
    }
    groups.finish(&mut report, options.service.as_deref(), drafts.is_empty());
    if options.service.is_none() || report.imported.is_empty() {
        report.finish(drafts, options);
    }
    report
}

impl Report {
    /// Names the drafts and validates them. A Nomad policy's name has its namespace only where two would clash.
    fn finish(&mut self, drafts: Vec<(BadFile, Draft)>, options: &Options) {
        let (mut uses, mut taken, total) = (HashMap::<String, usize>::new(), HashSet::new(), drafts.len());
        taken.extend(self.imported.iter().map(|pool| pool.name.clone()));
        drafts.iter().for_each(|(_, draft)| *uses.entry(draft.name(false)).or_default() += 1);
        let mut passed_over = None;
        for (mut origin, draft) in drafts {
            let own = draft.name(draft.is_kubernetes() || uses[&draft.name(false)] > 1);
            let is_picked = |wanted: &Name| {
                wanted.as_str() == own
                    || uses[&draft.name(false)] == 1 && wanted.as_str() == draft.name(false)
            };
            let name = match &options.service {
                Some(wanted) if total > 1 && !is_picked(wanted) => {
                    passed_over = Some(origin);
                    continue;
                }
                Some(wanted) => wanted.to_string(),
                None => own,
            };
            let finished = draft.finish(&name, options.max, origin.to_string()).and_then(|imported| {
                let clash = || format!("another policy is already called {name}: import it with --service");
                taken.insert(name.clone()).then_some(imported).ok_or_else(clash)
            });
            match finished {
                Ok(imported) => self.imported.push(imported),
                Err(cause) => {
                    origin.message += &format!(": {cause}");
                    self.refused.push(origin);
                }
            }
        }
        if let Some(mut origin) = passed_over.filter(|_| self.imported.is_empty()) {
            origin.message = format!("there are {total} policies, so --service must be the name of one");
            self.refused.push(origin);
        }
    }
}

fn parse(path: &Path, text: String) -> Result<Vec<Value>, BadFile> {
    let is_template = text.contains("{{");
    let is_data = text.trim_start().starts_with(['{', '['])
        || path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml" || ending == "json")
        || text.lines().any(|line| line.starts_with("apiVersion:"))
            && !path.extension().is_some_and(|ending| ending == "hcl" || ending == "nomad");
    let documents = if is_data {
        Documents::parse(path, text).map(|documents| documents.values)
    } else {
        let parsed = nomad::hcl::parse(&text);
        parsed.map(|body| vec![body]).map_err(|(line, cause)| BadFile::new(path, line, cause))
    };
    documents.map_err(|mut error| {
        if is_template {
            error.message += " (this looks like a template: render it first)";
        }
        error
    })
}

fn search(mut document: Value, catalog: &Catalog, found: &mut Vec<Found>) {
    if let Some(items) = document.get_mut("items").filter(|items| items.is_array()) {
        return search(items.take(), catalog, found);
    }
    match document {
        Value::Array(items) if !nomad::is_list_of_checks(&items) => {
            items.into_iter().for_each(|item| search(item, catalog, found));
        }
        object if object.get("kind").is_some() => found.extend(kubernetes::read(object, catalog)),
        other => nomad::search(other, found),
    }
}
