mod crowds;
mod ordering;
mod reading;
mod writing;

use proptest::test_runner::{Config, RngSeed};

use super::{ManifestError, read_text};
use k8s::object::Json;

fn read(text: &str) -> Result<Vec<Json>, ManifestError> {
    Ok(read_text("app.yaml", text)?.into_iter().map(|document| document.object).collect())
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
