//! The files of `web/` and `examples/`, by their paths in the repository. `build.rs` lists them.

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

pub fn get(path: &str) -> Option<&'static [u8]> {
    FILES.iter().find(|(known, _)| *known == path).map(|&(_, bytes)| bytes)
}

/// A file of our own, which is known to be there.
pub fn text(path: &str) -> &'static str {
    get(path).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_else(|| panic!("`{path}` is not built in as text"))
}

/// The rest of each path that starts with `folder`, in order, and its bytes.
pub fn under(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |&(path, bytes)| Some((path.strip_prefix(folder)?.strip_prefix('/')?, bytes)))
}
