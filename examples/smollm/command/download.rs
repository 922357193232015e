//! Fetches the model's files into the Hugging Face cache.

use std::fs;
use std::path::{Path, PathBuf};

use hf_hub::Cache;
use hf_hub::api::sync::{ApiBuilder, ApiError};
use tempfile::NamedTempFile;
use tilewright_llama::Result;

/// Where the file `name` of `repository` is, once it has been downloaded.
pub fn cached(repository: &str, name: &str) -> Result<PathBuf> {
    let plain_folder = Cache::from_env().path().join("tilewright").join(repository);
    if plain_folder.join(name).is_file() {
        return Ok(plain_folder.join(name));
    }
    let model = ApiBuilder::from_env().build()?.model(repository.to_owned());
    match model.get(name) {
        // Some mirrors leave out the headers by which the hub's cache names its files.
        Err(ApiError::MissingHeader(_)) => download_plainly(&model.url(name), &plain_folder, name),
        outcome => Ok(outcome?),
    }
}

/// The file appears whole or not at all.
fn download_plainly(url: &str, folder: &Path, name: &str) -> Result<PathBuf> {
    eprintln!("downloading {name}");
    let response = ureq::builder().try_proxy_from_env(true).build().get(url).call()?;
    fs::create_dir_all(folder)?;
    let mut partial = NamedTempFile::new_in(folder)?;
    std::io::copy(&mut response.into_reader(), &mut partial)?;
    partial.persist(folder.join(name))?;
    Ok(folder.join(name))
}
