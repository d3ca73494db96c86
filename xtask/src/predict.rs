//! `cargo xtask judge-predict`.

use anyhow::Result;

use crate::language::torch_environment;
use crate::toolkit::Args;
use crate::workspace::{built, cargo, run, target};

pub fn judge(args: Args) -> Result<()> {
    let requirements = include_str!("../python/predict_judge/requirements.txt");
    let mut judge = torch_environment("classifiers", "predict_judge", requirements, &["torchvision"], |_| Ok(()))?;
    run(&mut cargo("build --quiet --release --package tensor-cli --no-default-features --features hub,parquet"))?;
    judge.args(["-m", "predict_judge", "--tensor"]).arg(built("release/tensor"));
    run(judge.arg("--folder").arg(target("predict")).args(args.arguments))
}
