//! Refresh, import and List.

use provider::grpc::proto::{self, list_response::Response};

use super::*;
use crate::harness::{block_on, to_struct};

#[test]
fn a_refresh_shows_drift_in_declared_fields_and_the_next_up_mends_it() {
    let (bed, resource) = start();
    let inputs = labelled(json!({"a": "1", "b": "1"}));
    resource.up(inputs.clone()).unwrap();
    let edit = json!({"metadata": {"labels": {"a": "2", "b": null}}});
    bed.client()
        .merge_patch(
            &format!("{}?fieldManager=kubectl-edit", bed.path("v1", "ServiceAccount", "app")),
            &edit,
        )
        .ok();
    bed.apply_as("other", labelled(json!({"theirs": "1"})));
    let drift = resource.refresh().unwrap().unwrap().paths;
    assert_eq!(drift.into_keys().collect::<Vec<_>>(), ["metadata.labels.a", "metadata.labels.b"]);
    resource.up(inputs).unwrap();
    assert_eq!(labels(&bed), json!({"a": "1", "b": "1", "theirs": "1"}));
    bed.delete("v1", "ServiceAccount", "app");
    assert_eq!(resource.refresh().unwrap(), None);
}

#[test]
fn a_custom_resource_is_imported_with_its_spec() {
    let (bed, crd) = start();
    let group = format!("{}.example.com", bed.namespace);
    crd.up(objects::crd(&group, "Widget")).unwrap();
    let widget =
        objects::object(&format!("{group}/v1"), "Widget", "a").with(json!({"spec": {"size": 2}}));
    bed.apply(widget.clone());
    let resource =
        Provider::start(&bed).resource("a").with_token(&objects::token(&widget).unwrap());
    assert_eq!(resource.import(&format!("{}/missing", bed.namespace)).unwrap(), None);
    let inputs = resource.import(&format!("{}/a", bed.namespace)).unwrap().unwrap().inputs;
    let added = json!({"metadata": {"namespace": bed.namespace}, "__importMark": true});
    assert_eq!(inputs, widget.clone().with(added));
    assert_eq!(resource.up(widget).unwrap(), Change::Same);
}

#[test]
fn list_filters_and_pages() {
    let bed = Bed::new();
    for (name, tier) in [("a", "web"), ("b", "db"), ("c", "web"), ("d", "web")] {
        bed.apply(
            objects::config_map(name, json!({}))
                .with(json!({"metadata": {"labels": {"tier": tier}}})),
        );
    }
    let provider = Provider::start(&bed);
    let mut request = proto::ListRequest {
        token: "kubernetes:core/v1:ConfigMap".into(),
        query: to_struct(&json!({"namespace": bed.namespace, "labelSelector": "tier=web"})),
        page_size: 2,
        ..Default::default()
    };
    let mut pages = Vec::new();
    while pages.is_empty() || !request.continuation_token.is_empty() {
        let mut stream = block_on(provider.client().list(request.clone())).unwrap().into_inner();
        let mut page = Vec::new();
        request.continuation_token.clear();
        while let Some(message) = block_on(stream.message()).unwrap() {
            match message.response.unwrap() {
                Response::Result(result) => page.push(result.name),
                Response::Continuation(next) => {
                    request.continuation_token = next.continuation_token
                }
                Response::Computed(_) => panic!("nothing is unknown"),
            }
        }
        pages.push(page);
    }
    assert_eq!(pages, [vec!["a", "c"], vec!["d"]]);
}
