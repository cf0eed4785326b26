//! Builds the files of `projects/` in, as one JSON list: that is read many times faster than YAML, at every start.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=projects");
    let mut paths = fs::read_dir("projects")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "yaml"));
    paths.sort();
    let mut projects: Vec<serde_json::Value> = Vec::new();
    for path in paths {
        let text = fs::read_to_string(&path)?;
        projects.push(serde_yaml::from_str(&text).map_err(|error| format!("{}: {error}", path.display()))?);
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("projects.json"), serde_json::to_string(&projects)?)?;
    Ok(())
}
