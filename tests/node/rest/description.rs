//! The OpenAPI description against the running node.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::client::{Api, Reply};

static DESCRIPTION: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../../docs/openapi.json")).unwrap());

/// Panics unless `reply` is as described. What is not described must be a failure or a preflight.
pub fn check(line: &str, reply: &Reply) {
    let (method, path) = line.split('?').next().unwrap().split_once(' ').unwrap();
    let operation = &DESCRIPTION["paths"][path][method.to_lowercase()];
    let schema = match operation {
        Value::Null if method == "OPTIONS" => return,
        Value::Null => &DESCRIPTION["components"]["schemas"]["Failure"],
        _ => &content(operation, reply.status)["application/json"]["schema"],
    };
    assert!(schema.is_object() && fits(&reply.json, schema), "{line} gave {reply:?}");
}

/// Panics unless `value` fits the schema of this name.
pub fn check_schema(name: &str, value: &Value) {
    let schema = &DESCRIPTION["components"]["schemas"][name];
    assert!(schema.is_object() && fits(value, schema), "{value} is no {name}");
}

fn content(operation: &Value, status: u16) -> &Value {
    let responses = &operation["responses"];
    &resolve(responses.get(status.to_string()).unwrap_or(&responses["default"]))["content"]
}

fn resolve(value: &Value) -> &Value {
    value["$ref"].as_str().map_or(value, |target| DESCRIPTION.pointer(&target[1..]).unwrap())
}

/// The part of JSON Schema that the description uses, except that an object with `properties`
/// may have no others unless it says so.
fn fits(value: &Value, schema: &Value) -> bool {
    let schema = resolve(schema);
    let list = |keyword: &str| schema[keyword].as_array();
    let kind = json!(match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    });
    let fits_member = |(name, member): (&String, &Value)| {
        let own = schema["properties"].get(name).or(schema.get("additionalProperties"));
        own.map_or(schema["properties"].is_null(), |own| fits(member, own))
    };
    let has = |name: &Value| !value.is_object() || value.get(name.as_str().unwrap()).is_some();
    schema
        .get("type")
        .is_none_or(|it| *it == kind || list("type").is_some_and(|it| it.contains(&kind)))
        && schema.get("const").is_none_or(|constant| constant == value)
        && list("enum").is_none_or(|values| values.contains(value))
        && list("oneOf").is_none_or(|all| all.iter().filter(|it| fits(value, it)).count() == 1)
        && list("required").is_none_or(|names| names.iter().all(has))
        && value.as_object().is_none_or(|members| members.iter().all(fits_member))
        && value.as_array().is_none_or(|items| items.iter().all(|it| fits(it, &schema["items"])))
}

#[test]
fn every_described_route_answers_as_described() {
    let api = Api::start("");
    assert_eq!(api.get("/openapi.json").json, *DESCRIPTION);
    assert_eq!(DESCRIPTION["info"]["version"], env!("CARGO_PKG_VERSION"));
    for (path, operations) in DESCRIPTION["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let line = format!("{} {path}", method.to_uppercase());
            let bearer = api.bearer();
            let (head, body) = api.open(&line, &[("authorization", &bearer)], "").into_parts();
            let (status, kind) = (head.status.as_u16(), body.mime_type().unwrap());
            assert!(content(operation, status).get(kind).is_some(), "{line} gave {status} {kind}");
            if kind == "application/json" {
                let json: Value = serde_json::from_reader(body.into_reader()).unwrap();
                assert!(json["cause"] != "no_route" && json["cause"] != "wrong_method", "{line}");
                check(&line, &Reply { status, headers: head.headers, json });
            }
        }
    }
}

#[test]
fn a_missing_mistyped_or_undescribed_member_does_not_fit() {
    let filter = json!({"$ref": "#/components/schemas/Filter"});
    assert!(fits(&json!({"type": "key", "target": "/a"}), &filter));
    assert!(!fits(&json!({"type": "key"}), &filter));
    assert!(!fits(&json!({"type": "key", "target": 1}), &filter));
    assert!(!fits(&json!({"type": "key", "target": "/a", "more": 1}), &filter));
}
