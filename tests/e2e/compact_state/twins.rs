//! The same generated steps for two CRDs, one of which has a compact state most of the time.

use fastrand::Rng;

use super::*;

const KINDS: [&str; 2] = ["Plain", "Compact"];

fn edit(random: &mut Rng, fields: &mut Value) {
    let values = [
        json!({"type": "string"}),
        json!({"type": "string", "description": "A text", "maxLength": 9}),
        json!({"type": "integer", "default": 0}),
        // The server drops these zeros.
        json!({"type": "string", "nullable": false, "description": ""}),
        json!({"x-kubernetes-int-or-string": true}),
        json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}),
        Value::Null,
    ];
    let (name, value) = (random.choice(["a", "b", "c"]).unwrap(), random.choice(values).unwrap());
    fields[name] = value;
    fields.as_object_mut().unwrap().retain(|_, field| !field.is_null());
}

#[test]
fn diffs_drift_and_writes_are_those_of_a_plain_state() {
    let (bed, mut random) = (Bed::new(), Rng::with_seed(1));
    let [off, on] = [false, true].map(|it| start(&bed, it));
    let twins = [off.resource("plain"), on.resource("compact")];
    let mut program = json!({"always": {"type": "string"}});
    let mut outcomes = Vec::new();
    for step in 0..40 {
        match random.u8(..if step == 0 { 1 } else { 6 }) {
            0..3 => edit(&mut random, &mut program),
            3 | 4 => {
                let mut fields = live_fields(&bed, KINDS[0]);
                edit(&mut random, &mut fields);
                KINDS.iter().for_each(|kind| edit_by_hand(&bed, kind, fields.clone()));
                let [plain, compact] =
                    twins.each_ref().map(|it| it.refresh().unwrap().unwrap().change);
                assert_eq!(compact, plain, "the refresh in step {step}, of {fields}");
                outcomes.push(("refresh", plain));
            }
            _ => {
                let writes = bed.writes().len();
                for plugin in [&off, &on] {
                    let change = twins[1].on(plugin).up(crd(&bed, KINDS[1], program.clone()));
                    assert_eq!(change.unwrap(), Change::Update);
                }
                assert_eq!(bed.writes().len(), writes, "step {step}");
            }
        }
        let up = |index: usize| twins[index].up(crd(&bed, KINDS[index], program.clone())).unwrap();
        let [plain, compact] = [0, 1].map(up);
        assert_eq!(compact, plain, "step {step}, to {program}");
        assert_eq!(up(1), Change::Same, "step {step}, to {program}");
        assert_eq!(live_fields(&bed, KINDS[1]), live_fields(&bed, KINDS[0]), "step {step}");
        assert!(!format!("{:?}", twins[1].state()).contains("always"), "step {step}");
        outcomes.push(("up", plain));
    }
    for outcome in
        ["up", "refresh"].iter().flat_map(|it| [(*it, Change::Same), (*it, Change::Update)])
    {
        assert!(outcomes.contains(&outcome), "no {outcome:?}");
    }
}
