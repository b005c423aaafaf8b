//! A chart's values, from the inputs `valueYamlFiles` and `values`.

use bytes::Bytes;
use provider_core::helm::values::merge_values;
use provider_core::manifest;
use provider_core::pulumi::inputs::Inputs;
use provider_core::pulumi::value::{AssetSource, Value};

use crate::call::Call;
use crate::sys::download::{self, Downloads};
use crate::sys::{SysError, url};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("values: must be an object")]
    NotAnObject,
    #[error("valueYamlFiles: must be a list")]
    NotAList,
    #[error("{0}: a values file must be a map of keys and values")]
    NotAMap(String),
    #[error("{0}: must be a FileAsset, StringAsset or RemoteAsset")]
    NotAnAsset(String),
    #[error("{0}: the asset is not UTF-8 text; pass it in base64")]
    NotText(String),
    #[error(transparent)]
    Yaml(#[from] manifest::ManifestError),
    #[error(transparent)]
    Unreadable(#[from] SysError),
}

/// Merges the input `valueYamlFiles` in order, and then the input `values` over them. Secrets and
/// unknowns stay as they are, except that an unknown file, or `values` that is unknown as a whole,
/// is left out.
pub async fn merged(downloads: &Downloads, call: &Call, inputs: &Value) -> Result<Value, Error> {
    let mut merged = from_files(downloads, call, inputs).await?;
    let mut values = inputs.get("values").clone();
    if values.as_object().is_some() {
        read_assets(downloads, &mut values).await?;
        merge_values(&mut merged, values);
    } else if !values.is_null() && !values.is_unknown() {
        return Err(Error::NotAnObject);
    }
    call.learn_secrets(&merged);
    Ok(merged)
}

/// Merges the files of the input `valueYamlFiles` in order. Every value from a secret file is
/// secret.
pub async fn from_files(
    downloads: &Downloads,
    call: &Call,
    inputs: &Value,
) -> Result<Value, Error> {
    let mut input_reader = Inputs::new(inputs);
    let files = input_reader.list("valueYamlFiles");
    if !input_reader.findings.failures.is_empty() {
        return Err(Error::NotAList);
    }
    let mut merged = Value::object();
    for (index, file) in files.iter().enumerate() {
        let property = format!("valueYamlFiles[{index}]");
        let Some(bytes) = read_asset(downloads, file, &property).await? else { continue };
        let source = match file.plain() {
            Value::Asset(asset) => match &asset.source {
                AssetSource::Path(location) | AssetSource::Uri(location) => url::redacted(location),
                AssetSource::Text(_) => property,
            },
            _ => property,
        };
        let mut documents = manifest::read_values(&source, &bytes)?.into_iter();
        let Some(values) = documents.next() else { continue };
        if !values.is_object() {
            return Err(Error::NotAMap(source));
        }
        if documents.next().is_some() {
            call.warn(format!("{source}: only the first YAML document of a values file is read."));
        }
        let is_secret = file.is_secret() || inputs.get("valueYamlFiles").is_secret();
        merge_values(&mut merged, Value::from(values).secret_if(is_secret));
    }
    Ok(merged)
}

/// An asset's bytes. `None` if it is null or unknown.
pub async fn read_asset(
    downloads: &Downloads,
    asset: &Value,
    property: &str,
) -> Result<Option<Bytes>, Error> {
    match asset.plain() {
        Value::Null | Value::Unknown => Ok(None),
        Value::Asset(asset) => Ok(Some(match &asset.source {
            AssetSource::Text(text) => text.clone().into(),
            AssetSource::Path(path) => download::read_file(path.as_ref()).await?,
            AssetSource::Uri(uri) => downloads.read(uri).await?,
        })),
        _ => Err(Error::NotAnAsset(property.into())),
    }
}

/// Replaces each asset in `values`, at any depth, by its text.
async fn read_assets(downloads: &Downloads, values: &mut Value) -> Result<(), Error> {
    let mut pending = vec![("values".to_owned(), values)];
    while let Some((property, value)) = pending.pop() {
        match value.plain_mut() {
            Value::Object(map) => pending
                .extend(map.iter_mut().map(|(key, field)| (format!("{property}.{key}"), field))),
            Value::Array(items) => {
                pending.extend(items.iter_mut().map(|item| (format!("{property}[]"), item)))
            }
            asset @ (Value::Asset(_) | Value::Archive(_)) => {
                let bytes = read_asset(downloads, asset, &property).await?.unwrap_or_default();
                *asset = str::from_utf8(&bytes).map_err(|_| Error::NotText(property))?.into();
            }
            _ => {}
        }
    }
    Ok(())
}
