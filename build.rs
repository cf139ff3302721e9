//! Lists the files of the page and of the examples for `src/web/files.rs`, so that a new file needs no mention.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const FOLDERS: [&str; 4] = ["examples", "web/app", "web/plots", "web/vendor"];

/// Hidden files and editors' backups are left out.
fn collect(folder: &str, paths: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = format!("{folder}/{name}");
        match Path::new(&path).is_dir() {
            _ if name.starts_with('.') || name.ends_with('~') => {}
            true => collect(&path, paths)?,
            false => paths.push(path),
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut paths = Vec::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed={folder}");
        collect(folder, &mut paths)?;
    }
    paths.sort();
    let entry = |path| format!("({path:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))),\n");
    let list = format!("&[\n{}]", paths.iter().map(entry).collect::<String>());
    fs::write(PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("files.rs"), list)
}
