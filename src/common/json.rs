//! Building a JSON document from parts of another, by JSON pointer.

use serde_json::{Value, json};

/// Only the parts of `whole` that `pointers` name.
pub fn parts(whole: &Value, pointers: &[String]) -> Value {
    let mut kept = json!({});
    for pointer in pointers {
        if let Some(part) = whole.pointer(pointer) {
            put(&mut kept, pointer, part.clone());
        }
    }
    kept
}

/// Makes the objects on the way, in place of whatever else is there.
pub fn put(document: &mut Value, pointer: &str, value: Value) {
    let keys = pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
    let place = keys.fold(document, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    });
    *place = value;
}
