//! `motes completions`: the script that lets a shell complete verbs and flags.

use super::print;
use clap::{Arg, ArgMatches, Command};
use clap_complete::Shell;
use motes::error::Result;

pub fn command() -> Command {
    let shell = Arg::new("shell").value_name("SHELL").required(true).value_parser(clap::value_parser!(Shell));
    Command::new("completions").about("Print the script that completes verbs and flags in a shell").arg(shell)
}

pub fn run(matches: &ArgMatches) -> Result<()> {
    let (&shell, mut script) = (matches.get_one::<Shell>("shell").expect("clap asks for it"), Vec::new());
    // Not straight to standard output, where a closed pipe would make it panic.
    clap_complete::generate(shell, &mut super::command(), "motes", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}
