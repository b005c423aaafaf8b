//! Runs a person's command, or else serves the Pulumi engine.

use std::process::ExitCode;

use provider::{cli, grpc};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if cli::is_command(&arguments) {
        return cli::run(arguments);
    }
    let arguments = arguments.iter().skip(1).map(|argument| argument.to_string_lossy().into());
    match grpc::serve(grpc::Arguments::parse(arguments)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: cannot serve the Pulumi engine: {error}");
            ExitCode::FAILURE
        }
    }
}
