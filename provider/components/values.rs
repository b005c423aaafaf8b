//! A chart's values, from the inputs `valueYamlFiles` and `values`.

use bytes::Bytes;
use provider_core::component::chart::merge_values;
use provider_core::manifest;
use provider_core::value::{AssetSource, Value};

use super::Error;
use super::inputs::Inputs;
use crate::operation::Operation;
use crate::tools::{Tools, download, url};

/// The files in order, with `values` over them. Secrets and unknowns stay as they are, except that
/// an unknown file, or `values` unknown as a whole, is left out.
pub async fn merged(tools: &Tools, operation: &Operation, inputs: &Value) -> Result<Value, Error> {
    let mut merged = from_files(tools, operation, inputs).await?;
    let mut values = inputs.get("values").clone();
    if values.as_object().is_some() {
        read_assets(tools, &mut values).await?;
        merge_values(&mut merged, values);
    } else if !values.is_null() && !values.is_unknown() {
        return Err(Error::Invalid("values: must be an object".into()));
    }
    operation.learn_secrets(&merged);
    Ok(merged)
}

/// `valueYamlFiles` alone. Every value from a secret file is secret.
pub(super) async fn from_files(
    tools: &Tools,
    operation: &Operation,
    inputs: &Value,
) -> Result<Value, Error> {
    let mut read = Inputs::new(inputs);
    let files = read.list("valueYamlFiles");
    read.finish(operation)?;
    let mut merged = Value::object();
    for (index, file) in files.iter().enumerate() {
        let property = format!("valueYamlFiles[{index}]");
        let Some(bytes) = read_asset(tools, file, &property).await? else { continue };
        let source = match file.plain() {
            Value::Asset(asset) => match &asset.source {
                AssetSource::Path(location) | AssetSource::Uri(location) => url::shown(location),
                AssetSource::Text(_) => property,
            },
            _ => property,
        };
        let mut documents = manifest::read_values(&source, &bytes)?.into_iter();
        let Some(values) = documents.next() else { continue };
        if !values.is_object() {
            return Err(Error::Invalid(format!(
                "{source}: a values file must be a map of keys and values"
            )));
        }
        if documents.next().is_some() {
            operation
                .warn(format!("{source}: only the first YAML document of a values file is read."));
        }
        let is_secret = file.is_secret() || inputs.get("valueYamlFiles").is_secret();
        merge_values(&mut merged, Value::from(values).secret_if(is_secret));
    }
    Ok(merged)
}

/// An asset's bytes. `None` if it is null or unknown.
pub(super) async fn read_asset(
    tools: &Tools,
    asset: &Value,
    property: &str,
) -> Result<Option<Bytes>, Error> {
    match asset.plain() {
        Value::Null | Value::Unknown => Ok(None),
        Value::Asset(asset) => Ok(Some(match &asset.source {
            AssetSource::Text(text) => text.clone().into(),
            AssetSource::Path(path) => download::read_file(path.as_ref()).await?,
            AssetSource::Uri(uri) => tools.downloads.read(uri).await?,
        })),
        _ => Err(Error::Invalid(format!(
            "{property}: must be a FileAsset, StringAsset or RemoteAsset"
        ))),
    }
}

/// Replaces each asset by its text.
async fn read_assets(tools: &Tools, values: &mut Value) -> Result<(), Error> {
    let mut pending = vec![("values".to_owned(), values)];
    while let Some((property, value)) = pending.pop() {
        match value.plain_mut() {
            Value::Object(map) => pending
                .extend(map.iter_mut().map(|(key, field)| (format!("{property}.{key}"), field))),
            Value::Array(items) => {
                pending.extend(items.iter_mut().map(|item| (format!("{property}[]"), item)))
            }
            asset @ (Value::Asset(_) | Value::Archive(_)) => {
                let bytes = read_asset(tools, asset, &property).await?.unwrap_or_default();
                let problem = || {
                    Error::Invalid(format!(
                        "{property}: the asset is not UTF-8 text; pass it in base64"
                    ))
                };
                *asset = str::from_utf8(&bytes).map_err(|_| problem())?.into();
            }
            _ => {}
        }
    }
    Ok(())
}
