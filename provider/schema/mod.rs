//! What the provider tells tools about itself: its package schema, its extensions and its Terraform mapping.
//!
//! Nothing is built until it is asked for, and programs on an SDK never ask.

mod arguments;
mod sources;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use provider_core::manifest::ManifestError;
pub use sdk_gen::extension::Identity;
use sdk_gen::schema::{self, Sdks};
use sdk_gen::{Invalid, api::Api, crd, extension, facts, terraform};

use self::arguments::{ArgumentError, Arguments};
use crate::call::Call;

const TERRAFORM: &str = "terraform";

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("the provider has only version 0 of the schema format, not {0}")]
    Format(i32),
    #[error("the provider has not been given the extension {:?} at version {}", .0.name, .0.version)]
    NoSuchExtension(Identity),
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A whole sentence about a file, a chart or a cluster that gave no CRDs.
    #[error("{0}")]
    Source(String),
}

/// The extensions that the engine has given this process. Any number can be in use at once.
#[derive(Default)]
pub struct Schemas {
    extensions: Mutex<BTreeMap<Identity, Arc<Extension>>>,
}

/// An extension is a package of resource types that is made from CRDs, and that this plugin serves.
enum Extension {
    /// It has just been read from its CRDs.
    New(Api),
    /// It is in the form that its SDK carries. Every run hands that over, so it is parsed only when asked for.
    Parameter(Vec<u8>),
}

impl Schemas {
    /// The schema of the base package, or of an extension, as JSON.
    pub fn get(&self, format: i32, identity: Option<Identity>) -> Result<String, SchemaError> {
        if format != 0 {
            return Err(SchemaError::Format(format));
        }
        let Some(identity) = identity else {
            return Ok(schema::base(&facts::built_in(), Sdks::Official).to_string());
        };
        let found = self.extensions.lock().get(&identity).cloned();
        let schema = match found.as_deref() {
            Some(Extension::New(api)) => extension::from_api(&identity, api),
            Some(Extension::Parameter(parameter)) => {
                extension::from_parameter(&identity, parameter)?
            }
            None => return Err(SchemaError::NoSuchExtension(identity)),
        };
        Ok(schema.to_string())
    }

    /// Makes an extension from what a user gave to `pulumi package add --extension`.
    pub async fn add(&self, call: &Call, words: &[String]) -> Result<Identity, SchemaError> {
        let arguments = Arguments::parse(words)?;
        let mut api = crd::read(&sources::read(call, &arguments).await?)?;
        // The engine does not say which language it will generate. But it runs the plugin in the project's folder,
        // where a `package.json` shows that the language is TypeScript.
        if std::path::Path::new("package.json").exists() {
            api.open_unquotable();
        }
        if api.kinds().next().is_none() {
            return Err(SchemaError::Source(
                "none of the CRDs has a version with `served: true`".into(),
            ));
        }
        self.extensions.lock().insert(arguments.identity.clone(), Arc::new(Extension::New(api)));
        Ok(arguments.identity)
    }

    /// Registers an extension that this plugin or the Go one made earlier, from the parameter that its SDK carries.
    pub fn restore(&self, identity: Identity, parameter: Vec<u8>) {
        self.extensions.lock().insert(identity, Arc::new(Extension::Parameter(parameter)));
    }
}

/// The providers of the tool `key` whose resources can be converted to ours.
pub fn mapped_providers(key: &str) -> &'static [&'static str] {
    if key == TERRAFORM { &terraform::PROVIDERS } else { &[] }
}

/// The name of one of the [`mapped_providers`], and its mapping as JSON. An empty `provider` means the first.
pub fn mapping(key: &str, provider: &str) -> Option<(&'static str, String)> {
    let provider =
        mapped_providers(key).iter().find(|known| provider.is_empty() || **known == provider)?;
    Some((provider, terraform::mapping(provider, &facts::built_in())?.to_string()))
}
