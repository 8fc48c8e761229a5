//! The `berth` command.

mod args;
mod backend;
mod check;
mod commands;
mod flags;
mod gate;
mod helm;
mod input;
pub mod load;
mod origin;
mod output;
mod profiles;
mod remote;
mod sarif;
mod serve;
mod targets;
mod what_if;

use std::io::Write;
use std::process::ExitCode;

use self::args::{Cli, Command};
use self::output::print;
use crate::model::words::plain;
use crate::render::text;

/// The input could not be read, an argument was refused, or there is no cluster.
const UNUSABLE: u8 = 2;

pub fn main() -> ExitCode {
    let Cli { command, cluster, mut output } = flags::parse();
    if output.format == args::Format::Sarif {
        output.files = commands::files(&command, &cluster);
    } else if output.format == args::Format::Html {
        output.origin = origin::of(&command, &cluster);
    }
    let outcome = match command {
        Command::Serve(args) => serve::run(&cluster, args),
        Command::Ui(args) => serve::ui(&cluster, &args),
        Command::Check(args) if !args.input.is_given() || args.config.is_some() || !args.target.is_empty() => {
            targets::run(&cluster, &output, &args)
        }
        Command::Check(args) => check::run(&cluster, &output, &args),
        Command::Lint(args) => check::lint(&cluster, &output, &args),
        Command::Explain(args) => commands::explain(&cluster, &output, args),
        Command::Whatif(args) => what_if::run(&cluster, &output, args),
        Command::Capacity(args) => commands::capacity(&cluster, &output, args),
        Command::Audit(args) => commands::audit(&cluster, &output, &args),
        Command::Snapshot => commands::snapshot(&cluster),
        Command::Profiles => profiles::print_all(&cluster, &output),
        Command::Load(args) => load::command(&cluster, &output, &args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut flags::command(), "berth", &mut script);
            print(&script).map(|()| true)
        }
    };
    match outcome {
        Ok(all_is_well) => ExitCode::from(u8::from(!all_is_well)),
        Err(error) => {
            let message: Vec<String> = format!("{error:#}").lines().map(plain).collect();
            let (red, message) = (text::ERROR, message.join("\n  "));
            writeln!(anstream::stderr(), "{red}error{red:#}: {message}").ok();
            ExitCode::from(UNUSABLE)
        }
    }
}
