//! The plots of a result as one HTML file that needs nothing else, from the page's own modules.

use super::{Observed, files};
use crate::error::{Code, Error, Result};
use serde::Serialize;
use sha2::{Digest, Sha256};

#[derive(Serialize)]
struct Content<'a, T: ?Sized> {
    title: &'a str,
    result: &'a T,
    observed: &'a Observed,
}

/// Joins `web/plots` into one module. So those files import only each other, and share one set of top-level names.
fn script() -> String {
    let modules = files::under("web/plots").filter(|(name, _)| name.ends_with(".js"));
    let modules = modules.map(|(name, _)| files::text(&format!("web/plots/{name}")));
    let mut is_import = false;
    let is_kept = |line: &&str| {
        let was_import = is_import || line.starts_with("import ");
        is_import = was_import && !line.ends_with(';');
        !was_import
    };
    let lines = modules.chain([include_str!("../../web/report/main.js")]).flat_map(str::lines).filter(is_kept);
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// `result` is that of a job, or what `motes bench --json` prints.
pub fn report<T: Serialize + ?Sized>(title: &str, result: &T, observed: &Observed) -> Result<String> {
    let content = serde_json::to_string(&Content { title, result, observed });
    // With no `<`, nothing in it can end its element.
    let content = content.map_err(|error| Error::new(Code::Internal, error.to_string()))?.replace('<', "\\u003c");
    // Only our own elements may run. The content cannot hold its own digest, so it cannot pass for one of them.
    let nonce: String = Sha256::digest(&content)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!(
        include_str!("../../web/report/template.html"),
        nonce = nonce,
        content = content,
        licence = files::text("web/vendor/LICENSE"),
        library = files::text("web/vendor/uPlot.iife.min.js"),
        styles = ["web/vendor/uPlot.min.css", "web/plots/plots.css"].map(files::text).concat(),
        script = script(),
    ))
}
