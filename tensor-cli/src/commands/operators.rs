//! `tensor operators`.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use tensor_onnx::Operator;

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let mut operators: Vec<&Operator> = tensor_onnx::operators().iter().collect();
    operators.sort_by_key(|operator| (operator.domain(), operator.name(), operator.opsets()));
    if args.json {
        let entry = |op: &Operator| json!({ "domain": op.domain(), "name": op.name(), "first": op.opsets().0, "last": op.opsets().1 });
        return Ok(writeln!(out, "{}", Value::from_iter(operators.into_iter().map(entry)))?);
    }
    for operator in operators {
        let domain = if operator.domain().is_empty() { "ai.onnx" } else { operator.domain() };
        let (first, last) = operator.opsets();
        writeln!(
            out,
            "{domain:26}{:36}{first}{}",
            operator.name(),
            last.map_or("+".into(), |last| format!("-{last}"))
        )?;
    }
    Ok(())
}
