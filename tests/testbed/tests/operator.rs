//! A test's operator sees the objects that exist when it starts, and their later changes.

use std::sync::mpsc;

use serde_json::json;
use testbed::{Bed, Next, PATIENCE};

#[test]
fn an_operator_sees_an_object_of_a_kind_that_has_gone_quiet() {
    let bed = Bed::new();
    // No controller writes PodTemplates, so their watch cache stays behind etcd once anything else is written.
    let template = json!({"spec": {"containers": [{"name": "main", "image": "nginx"}]}});
    let made = bed.apply(
        json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": template}),
    );
    bed.signal("another-kind");

    let (sender, seen) = mpsc::channel();
    let _operator = bed.operate("v1", "PodTemplate", move |_, _, object, _| {
        sender.send(object.clone()).unwrap();
        Next::OnChange
    });
    assert_eq!(seen.recv_timeout(PATIENCE), Ok(made));
    let changed = bed.patch("v1", "PodTemplate", "a", json!({"metadata": {"labels": {"a": "b"}}}));
    assert_eq!(seen.recv_timeout(PATIENCE), Ok(changed));
}
