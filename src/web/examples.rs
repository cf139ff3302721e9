//! The examples: each is a folder of `examples/`, and the section of its README that names that folder.

use super::files;
use serde::Serialize;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Example {
    pub name: &'static str,
    pub title: &'static str,
    /// Each is served at `/examples/{name}/{file}`.
    pub files: Vec<&'static str>,
    /// Command lines that run it, with the paths of the repository.
    pub commands: Vec<String>,
    /// What the data is, and whose.
    pub notes: String,
}

impl Example {
    fn new(name: &'static str) -> Self {
        let folder = format!("examples/{name}");
        let path = format!("{folder}/");
        let mut sections = files::text("examples/README.md").split("\n## ").skip(1);
        let section = sections.find(|section| section.contains(&path)).and_then(|section| section.split_once('\n'));
        let (title, body) = section.unwrap_or((name, ""));
        let pieces = |first| body.split("```").skip(first).step_by(2);
        let code = pieces(1).collect::<String>().replace("\\\n", "");
        Self {
            name,
            title: title.trim(),
            files: files::under(&folder).map(|(file, _)| file).collect(),
            commands: code.lines().filter(|line| line.starts_with("motes ")).map(str::to_owned).collect(),
            notes: pieces(0).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "),
        }
    }

    /// Each file's name and bytes.
    pub fn contents(&self) -> Vec<(&'static str, &'static [u8])> {
        files::under(&format!("examples/{}", self.name)).collect()
    }
}

/// In the order of the README.
pub fn all() -> Vec<Example> {
    let mut names: Vec<_> = files::under("examples").filter_map(|(path, _)| Some(path.split_once('/')?.0)).collect();
    names.dedup();
    let readme = files::text("examples/README.md");
    names.sort_by_key(|name| readme.find(&format!("examples/{name}/")).unwrap_or(usize::MAX));
    names.into_iter().map(Example::new).collect()
}
