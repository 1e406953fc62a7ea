//! Policy files: one policy, a list of them, or several YAML documents of either.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value;

use super::{BadFile, Documents};
use crate::core::limits;
use crate::core::name::Name;
use crate::core::policy::{EvaluatorChoice, Policy};
use crate::core::pool::Script;
use crate::core::problem::Problem;

#[derive(Clone, Debug)]
pub struct PolicyInFile {
    pub policy: Policy,
    /// The policy as it was written, which is what to publish.
    pub written: Value,
    pub file: String,
}

/// Every policy in the files, or the first error. No name may have two.
pub fn read_policies(paths: &[PathBuf]) -> Result<Vec<PolicyInFile>, BadFile> {
    let (mut found, mut files_by_name) = (Vec::new(), HashMap::<Name, String>::new());
    for path in paths {
        let (documents, file, before) = (Documents::read(path)?, path.display().to_string(), found.len());
        documents.each_item(|written| {
            let policy = Policy::from_value(written)?;
            if written.to_string().len() > limits::POLICY_BYTES {
                return Err(Problem::new(format!(
                    "the policy is over the limit of {} bytes",
                    limits::POLICY_BYTES
                )));
            }
            // Not part of validation, since a policy that is already in a log must still load.
            if let Policy::Pool(pool) = &policy
                && let EvaluatorChoice::Script(source) = &pool.evaluator
            {
                Script(source).check().map_err(|cause| Problem::at("script", cause).under("evaluator"))?;
            }
            check_scale_in_script(&policy)?;
            if let Some(other) = files_by_name.insert(policy.name().clone(), file.clone()) {
                return Err(Problem::new(format!("{} already has a policy in {other}", policy.name())));
            }
            found.push(PolicyInFile { policy, written: written.clone(), file: file.clone() });
            Ok(())
        })?;
        if found.len() == before {
            return Err(BadFile::new(path, None, "holds no policy"));
        }
    }
    Ok(found)
}

/// One that does not parse keeps every node, which could pass for what it was meant to do.
pub(crate) fn check_scale_in_script(policy: &Policy) -> Result<(), Problem> {
    let Policy::Pool(pool) = policy else { return Ok(()) };
    let parses = pool.scale_in.iter().try_for_each(|rule| Script(&rule.script).check());
    parses.map_err(|cause| Problem::at("script", cause).under("scale_in"))
}
