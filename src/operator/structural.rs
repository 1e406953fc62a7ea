//! A type's JSON Schema in the form that Kubernetes calls structural: one type for each field, with
//! no references and no alternatives. What that form cannot say, the connector checks.

use itertools::Itertools;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The keywords that mean the same in both forms.
const KEPT: [&str; 5] = ["description", "required", "minimum", "maximum", "enum"];

pub(super) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    structural(settings.into_generator().into_root_schema_for::<T>().as_value())
}

fn each<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema[keyword].as_array().into_iter().flatten()
}

fn structural(schema: &Value) -> Value {
    // The API server drops a field that is null.
    let alternatives = each(schema, "oneOf").chain(each(schema, "anyOf")).filter(|own| own["type"] != "null");
    let alternatives: Vec<_> = alternatives.chain(each(schema, "allOf")).map(structural).collect();
    let mut converted = if alternatives.is_empty() { single(schema) } else { either(alternatives) };
    for keyword in KEPT.into_iter().filter(|keyword| !schema[keyword].is_null()) {
        converted[keyword] = schema[keyword].clone();
    }
    if let Some(values) = converted.get_mut("enum").and_then(Value::as_array_mut) {
        values.retain(|value| !value.is_null());
    }
    converted
}

fn anything() -> Value {
    json!({"x-kubernetes-preserve-unknown-fields": true})
}

fn single(schema: &Value) -> Value {
    let types = each(schema, "type").chain([&schema["type"]]).filter_map(Value::as_str);
    match types.filter(|kind| *kind != "null").sorted().collect_vec()[..] {
        ["integer", "string"] => json!({"x-kubernetes-int-or-string": true}),
        ["array"] => json!({"type": "array", "items": structural(&schema["items"])}),
        ["object"] => match schema["properties"].as_object() {
            Some(fields) => {
                let fields: Map<_, _> =
                    fields.iter().map(|(name, own)| (name.clone(), structural(own))).collect();
                json!({"type": "object", "properties": fields})
            }
            None => {
                json!({"type": "object", "additionalProperties": structural(&schema["additionalProperties"])})
            }
        },
        [kind] if !schema["const"].is_null() => json!({"type": kind, "enum": [schema["const"]]}),
        [kind] => json!({"type": kind}),
        _ => anything(),
    }
}

fn either(mut alternatives: Vec<Value>) -> Value {
    let has_one_field = |own: &Value| {
        own["properties"].as_object().is_some_and(|fields| fields.len() == 1) && own["required"].is_array()
    };
    if alternatives.len() == 1 {
        alternatives.remove(0)
    } else if alternatives.iter().all(|own| own["type"] == "string" && own["enum"].is_array()) {
        json!({"type": "string", "enum": alternatives.iter().flat_map(|own| each(own, "enum")).collect_vec()})
    } else if alternatives.iter().all(has_one_field) {
        let fields: Map<_, _> =
            alternatives.iter().filter_map(|own| own["properties"].as_object().cloned()).flatten().collect();
        json!({"type": "object", "minProperties": 1, "maxProperties": 1, "properties": fields})
    } else {
        anything()
    }
}
