//! `motes example`: lists the examples, or writes one's files.

use super::flags::given;
use super::{plain, print};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command};
use motes::error::{Code, Error, Result};
use motes::web::examples::{self, Example};
use std::path::Path;

pub fn command() -> Command {
    let names = PossibleValuesParser::new(examples::all().iter().map(|example| example.name));
    let option = |name: &'static str| Arg::new(name).long(name).requires("name");
    Command::new("example")
        .about("Write an example's model and data, or list the examples")
        .arg(Arg::new("name").value_name("NAME").value_parser(names).help("The example [default: list them]"))
        .arg(option("output").short('o').value_name("DIR").help("The folder to write into [default: NAME]"))
        .arg(option("force").action(ArgAction::SetTrue).help("Replace files that differ from the example's"))
}

fn write(example: &Example, folder: &Path, may_replace: bool) -> Result<()> {
    let files: Vec<_> = example.contents().into_iter().map(|(name, bytes)| (folder.join(name), bytes)).collect();
    // All are looked at before any is written.
    let differs = |path: &Path, bytes: &[u8]| path.exists() && !std::fs::read(path).is_ok_and(|old| old == bytes);
    if let Some((path, _)) = files.iter().find(|(path, bytes)| !may_replace && differs(path, bytes)) {
        let help = "`--force` replaces it, and `--output` names another folder";
        return Err(Error::new(Code::Io, format!("`{}` exists and differs from the example; {help}", path.display())));
    }
    files.iter().try_for_each(|(path, bytes)| {
        let written =
            std::fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| std::fs::write(path, bytes));
        written.map_err(|error| Error::new(Code::Io, format!("`{}` cannot be written: {error}", path.display())))
    })
}

/// A path as a shell must be given it.
fn quoted(path: &str) -> String {
    match path.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        true => path.to_owned(),
        false => format!("'{}'", path.replace('\'', r"'\''")),
    }
}

pub fn run(matches: &ArgMatches) -> Result<()> {
    let (all, name) = (examples::all(), given(matches, "name").first().copied());
    let Some(example) = all.iter().find(|example| name.is_some_and(|name| name == example.name)) else {
        let width = all.iter().map(|example| example.name.len()).max().unwrap_or(0);
        return all.iter().try_for_each(|Example { name, title, .. }| print(format_args!("{name:width$}  {title}")));
    };
    let folder = given(matches, "output").first().map_or(example.name, |folder| folder.as_str());
    write(example, Path::new(folder), matches.get_flag("force"))?;
    let (old, new) = (format!("examples/{}/", example.name), quoted(&Path::new(folder).join("").to_string_lossy()));
    let commands: String = example.commands.iter().map(|line| format!("\n  {}", line.replace(&old, &new))).collect();
    let Example { title, files, notes, .. } = example;
    print(plain(&format!("{title}: wrote {} into {new}\n\n{notes}\n{commands}", files.join(", "))))
}
