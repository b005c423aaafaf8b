//! The recipes in the README of `examples/database`, run as they stand.

use testbed::{Outcome, Stack};

use super::*;

const EXAMPLE: &str = "examples/database/typescript";

/// Runs the `pulumi` commands under a heading, and gives the outcome of the last one.
fn follow(stack: &Stack, heading: &str) -> Outcome {
    let page = fs::read_to_string(testbed::repository().join(EXAMPLE).join("README.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let block = section.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let mut last: Option<Outcome> = None;
    for line in block.lines() {
        if let Some(outcome) = &last {
            outcome.ok();
        }
        let mut arguments = Vec::new();
        for (index, part) in line.strip_prefix("pulumi ").unwrap().split('"').enumerate() {
            let is_quoted = index % 2 == 1;
            if is_quoted {
                arguments.push(part);
            } else {
                arguments.extend(part.split_whitespace());
            }
        }
        last = Some(stack.run(&arguments));
    }
    last.unwrap()
}

/// The UIDs of the pods with this label.
fn pods_of(bed: &Bed, app: &str) -> Vec<Value> {
    let mut pods = bed.list("v1", "Pod");
    pods.retain(|pod| {
        pod["metadata"]["labels"]["app"] == app && pod["metadata"]["deletionTimestamp"].is_null()
    });
    pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
}

#[test]
fn the_recipes_of_the_database_example_work() {
    let bed = Bed::new();
    let class = bed.apply(storage_class(&bed, true));
    let stack = Stack::project(&bed, EXAMPLE);
    stack.config("storageClass", class["metadata"]["name"].as_str().unwrap());
    // No container runs here, so the migration's image must say how it ends.
    stack.edit(r#"name: "psql", image,"#, r#"name: "psql", image: "testbed/complete","#);
    let jobs_created = || {
        let writes = bed.writes();
        let jobs = writes.iter().filter_map(|write| write.uri.split("/jobs/").nth(1));
        let names = jobs.map(|rest| rest.split('?').next().unwrap().to_owned());
        names.collect::<std::collections::BTreeSet<_>>().len()
    };

    follow(&stack, "Deploy it").ok();
    let database = pods_of(&bed, "database");
    let first_app = pods_of(&bed, "app");
    assert_eq!((database.len(), first_app.len(), jobs_created()), (1, 1, 1));

    assert_eq!(follow(&stack, "Grow the disk").ok().warnings(), [""; 0]);
    let claim = bed.get("v1", PVC, "data-database-0").unwrap();
    assert_eq!(claim["status"]["capacity"]["storage"], "5Gi");
    assert_eq!(jobs_created(), 1);

    follow(&stack, "Run a new migration").ok();
    assert_eq!(jobs_created(), 2);

    stack.edit("testbed/complete", "testbed/crash");
    follow(&stack, "Restart the app after its migration").failed(&["exited with code 1"]);
    assert_eq!(pods_of(&bed, "app"), first_app);
    stack.edit("testbed/crash", "testbed/complete").up().ok();
    let second_app = pods_of(&bed, "app");
    assert_ne!(second_app, first_app);
    assert_eq!(jobs_created(), 4);

    follow(&stack, "Change only the config").ok();
    assert_ne!(pods_of(&bed, "app"), second_app);
    assert_eq!(jobs_created(), 4);

    // This does what the Job's time to live does after an hour.
    for job in bed.list("batch/v1", "Job") {
        let path = bed.path("batch/v1", "Job", job["metadata"]["name"].as_str().unwrap());
        bed.client().request("DELETE", &format!("{path}?propagationPolicy=Background"), None).ok();
    }
    follow(&stack, "Check for drift").ok();
    assert_eq!(pods_of(&bed, "database"), database);

    follow(&stack, "Remove it").ok();
    assert_eq!(bed.get("v1", PVC, "data-database-0").unwrap()["status"]["phase"], "Bound");
}
