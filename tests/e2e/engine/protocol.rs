//! `proto/` declares a part of Pulumi's wire contract. Each thing that it declares must be as Pulumi has it.

use std::collections::BTreeMap;
use std::process::Command;

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet};
use testbed::Tool;

/// For the full name of each field, enum value and method, what decides its encoding.
type Facts = BTreeMap<String, String>;

#[test]
fn our_protos_agree_with_the_descriptors_in_pulumis_python_package() {
    let python = Command::new(Tool::PythonSdks.program("python"))
        .args(["-c", include_str!("descriptors.py")])
        .output()
        .unwrap();
    assert!(python.status.success(), "{}", String::from_utf8_lossy(&python.stderr));
    let (ours, theirs) = (facts(provider::grpc::proto::DESCRIPTORS), facts(&python.stdout));

    for sample in [
        "pulumirpc.ResourceProvider/Check",
        "pulumirpc.DiffResponse.detailedDiff",
        "pulumirpc.LogSeverity.ERROR",
    ] {
        assert!(ours.contains_key(sample), "{sample} was not compared");
    }
    let differences: Vec<_> = (ours.iter().filter(|(name, fact)| theirs.get(*name) != Some(fact)))
        .map(|(name, fact)| {
            format!("{name}: we have {fact}, and Pulumi has {:?}", theirs.get(name))
        })
        .collect();
    assert!(differences.is_empty(), "{differences:#?}");
}

fn facts(descriptors: &[u8]) -> Facts {
    let mut facts = Facts::new();
    let files = FileDescriptorSet::decode(descriptors).unwrap().file;
    for file in files.iter().filter(|file| file.package() == "pulumirpc") {
        add_types(&mut facts, file.package(), &file.message_type, &file.enum_type);
        for service in &file.service {
            for method in &service.method {
                let shape = (
                    method.input_type(),
                    method.client_streaming(),
                    method.output_type(),
                    method.server_streaming(),
                );
                facts.insert(
                    format!("{}.{}/{}", file.package(), service.name(), method.name()),
                    format!("{shape:?}"),
                );
            }
        }
    }
    facts
}

fn add_types(
    facts: &mut Facts,
    scope: &str,
    messages: &[DescriptorProto],
    enums: &[EnumDescriptorProto],
) {
    for message in messages {
        let scope = format!("{scope}.{}", message.name());
        for field in &message.field {
            let oneof = field.oneof_index.map(|index| message.oneof_decl[index as usize].name());
            let shape = (field.number(), field.label(), field.r#type(), field.type_name(), oneof);
            facts.insert(format!("{scope}.{}", field.name()), format!("{shape:?}"));
        }
        add_types(facts, &scope, &message.nested_type, &message.enum_type);
    }
    for enumeration in enums {
        for value in &enumeration.value {
            facts.insert(
                format!("{scope}.{}.{}", enumeration.name(), value.name()),
                value.number().to_string(),
            );
        }
    }
}
