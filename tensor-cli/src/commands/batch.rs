//! `tensor batch`: many commands in one process, for scripts that would otherwise start thousands.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::{Command, execute};

pub fn main(out: &mut dyn Write) -> Result<()> {
    for line in io::stdin().lines() {
        let arguments: Vec<String> = serde_json::from_str(&line?)?;
        let command = Command::try_parse_from(["tensor".into()].into_iter().chain(arguments))?;
        anyhow::ensure!(!matches!(command, Command::Batch), "a batch cannot hold another");
        let mut printed = Vec::new();
        let (status, error) = match catch_unwind(AssertUnwindSafe(|| execute(command, &mut printed))) {
            Ok(Ok(code)) => (i32::from(code != ExitCode::SUCCESS), String::new()),
            Ok(Err(error)) => (1, format!("{error:#}")),
            Err(_) => (101, "panicked".into()),
        };
        writeln!(
            out,
            "{}",
            serde_json::json!({"status": status, "stdout": String::from_utf8_lossy(&printed), "error": error})
        )?;
        out.flush()?;
    }
    Ok(())
}
