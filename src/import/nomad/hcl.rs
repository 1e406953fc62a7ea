//! HCL as the JSON that Nomad makes of it: each block is an item of a list, under its labels.

use hcl::eval::{Context, Evaluate};
use hcl::{Body, Expression, Structure, TemplateExpr};
use serde_json::{Value, json};

use crate::import::fields::UNRESOLVED;
use crate::import::render::merge;

/// The key beside [`UNRESOLVED`] that holds a template's own text.
pub(crate) const RAW: &str = "$raw";

/// An error has its line, where that is known.
pub(crate) fn parse(text: &str) -> Result<Value, (Option<u64>, String)> {
    let body = hcl::parse(&text.replace("\r\n", "\n")).map_err(|error| match error {
        hcl::Error::Parse(error) => {
            (Some(error.location().line() as u64), format!("not YAML, JSON or HCL: {}", error.message()))
        }
        other => (None, other.to_string()),
    })?;
    Ok(convert(&body, &declarations(&body)))
}

/// The defaults of a job's variables, and its locals.
fn declarations(body: &Body) -> Context<'static> {
    let mut context = Context::new();
    let blocks = |name: &'static str| body.blocks().filter(move |block| block.identifier() == name);
    let defaults = blocks("variable").filter_map(|block| {
        let default = block.body().attributes().find(|attribute| attribute.key() == "default")?;
        Some((block.labels().first()?.as_str(), default.expr()))
    });
    let listed = |name| blocks(name).flat_map(|block| block.body().attributes()).map(|a| (a.key(), a.expr()));
    let variables = known(defaults.chain(listed("variables")), &context);
    context.declare_var("var", variables);
    // Locals may use one another, in any order. Each pass settles one more level.
    for _ in 0..4 {
        let locals = known(listed("locals"), &context);
        context.declare_var("local", locals);
    }
    context
}

fn known<'a>(named: impl Iterator<Item = (&'a str, &'a Expression)>, context: &Context<'_>) -> hcl::Value {
    let values = named.filter_map(|(name, value)| Some((name.to_owned(), value.evaluate(context).ok()?)));
    hcl::Value::Object(values.collect())
}

fn convert(body: &Body, context: &Context<'_>) -> Value {
    let mut object = json!({});
    for structure in body {
        let field = match structure {
            Structure::Attribute(attribute) => json!({attribute.key(): value(attribute.expr(), context)}),
            Structure::Block(block) => {
                let (labels, inner) = (block.labels().iter().rev(), convert(block.body(), context));
                let labelled = labels.fold(inner, |inner, label| json!({label.as_str(): [inner]}));
                json!({block.identifier(): [labelled]})
            }
        };
        merge(&mut object, field);
    }
    object
}

/// Most of a job has nothing to do with scaling, so an unknown value is an error only once read.
fn value(expression: &Expression, context: &Context<'_>) -> Value {
    match expression.evaluate(context) {
        Ok(value) => json!(value),
        Err(error) => {
            let raw = match expression {
                Expression::TemplateExpr(template) => match template.as_ref() {
                    TemplateExpr::Heredoc(heredoc) => Some(&heredoc.template),
                    TemplateExpr::QuotedString(_) => None,
                },
                _ => None,
            };
            json!({UNRESOLVED: error.kind().to_string(), RAW: raw})
        }
    }
}
