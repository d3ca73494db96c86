//! `cargo xtask shaders`: generating the shaders of several kinds of adapter, and translating them, with no GPU.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use tensor_core::kit::Kit;
use tensor_core::op::{Csr, Instr, Op, Program, SparseOp, Unary};
use tensor_core::prelude::*;

use super::{Case, decoding, limits, noise, options, products, runs, series};
use crate::adapter::Abilities;
use crate::runtime::lock;
use crate::{Gpu, Options};

/// Each shader's source, and the name of its template.
type Shaders = BTreeMap<String, &'static str>;

/// Adds the shaders that `work` asks for on a device that computes nothing.
fn record(shaders: &mut Shaders, abilities: &Abilities, options: Options, work: impl FnOnce(&Device)) {
    let (device, queue) = wgpu::Device::noop(&Default::default());
    let empty = |_| "@compute @workgroup_size(1) fn main() {}".into();
    let gpu =
        Gpu::with_abilities(device, queue, abilities.clone(), &Options { rewrite: Some(empty), ..options }).unwrap();
    work(gpu.device());
    gpu.submit().unwrap();
    shaders.extend(lock(&gpu.context.pipelines.generated).keys().map(|recipe| (recipe.source(), recipe.template.name)));
}

fn all(cases: &[&[Case]]) -> impl FnOnce(&Device) {
    move |device| cases.concat().iter().for_each(|(_, case)| drop(case(device).unwrap()))
}

/// One map for each type, with every cast from it and every function that the kit may not have drawn for it.
fn maps(device: &Device, abilities: &Abilities) {
    use tensor_core::op::Binary::*;
    let types = || DType::ALL.iter().copied().filter(|&dtype| crate::shader::is_computable(dtype, abilities));
    for dtype in types() {
        let unary = [
            Unary::Neg,
            Unary::Abs,
            Unary::Sign,
            Unary::Not,
            Unary::Round,
            Unary::Sqrt,
            Unary::Log1p,
            Unary::Tanh,
            Unary::Expm1,
            Unary::Exp,
            Unary::IsInf,
        ];
        let binary = [Add, Sub, Mul, Div, Rem, Mod, Pow, Min, Max, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le];
        let steps = unary.map(|op| Instr::Unary(op, 0)).into_iter().chain(binary.map(|op| Instr::Binary(op, 0, 0)));
        let is_there = |&step: &Instr| {
            let program = Program::from([Instr::Input(0), step]);
            program.types(&[dtype]).is_ok_and(|types| crate::shader::computes(&program, &types, abilities))
        };
        let program =
            [Instr::Input(0)].into_iter().chain(steps.filter(is_there)).chain(types().map(|to| Instr::Cast(to, 0)));
        Tensor::apply(Op::Map(program.collect()), &[&Tensor::zeros(&[3], dtype).unwrap().to(device).unwrap()]).unwrap();
    }
}

/// Both sparse products, with a row long enough to be cut up, on operands with and without vectors.
fn sparse(device: &Device) {
    let csr = Csr::new(&Tensor::vector([0, 100]), &Tensor::vector([0; 100]), 1).unwrap();
    for width in [3, 4, 256] {
        let [values, dense] = [&[100][..], &[1, width]].map(|shape| noise(shape, device).unwrap());
        Tensor::apply(Op::Sparse(SparseOp::SpMM(csr.clone())), &[&values, &dense]).unwrap();
        Tensor::apply(Op::Sparse(SparseOp::Sddmm(csr.clone())), &[&dense, &dense]).unwrap();
    }
}

/// The shaders of a browser, and those that only other adapters have.
fn generate() -> [Shaders; 2] {
    let least = Abilities::of(&wgpu::Device::noop(&Default::default()).0, &[], true);
    let browser = Abilities { f16: true, is_software: false, ..least };
    let native = Abilities { f64: true, subgroups: true, subgroup_size: 32, packed_dot: true, ..browser.clone() };
    let matrices = Abilities { matrix_f16: Some(16), matrix_f32: Some(8), ..native.clone() };
    let kinds = [products::TILED, products::STREAMED, products::OTHERS];

    let (mut portable, mut others) = (Shaders::new(), Shaders::new());
    record(&mut portable, &browser, options(), |device| drop(Kit::default().run(device)));
    for family in ["matmul", "conv"] {
        record(&mut portable, &browser, products::forced(options(), 0), |device| {
            drop(Kit::default().filter(family).run(device))
        });
    }
    record(&mut portable, &browser, options(), |device| maps(device, &browser));
    record(&mut portable, &browser, options(), all(&[runs::LARGE, decoding::JOINED, decoding::LAYERS]));
    let counted = Vec::from_iter(decoding::COPIES.iter().chain(series::LONG).map(|(case, _)| *case));
    record(&mut portable, &browser, options(), all(&[&counted]));
    record(&mut portable, &browser, options(), sparse);
    record(&mut portable, &limits::tighten(browser.clone()), options(), all(&[limits::CASES]));
    for tiling in 0..products::TILINGS {
        record(&mut portable, &browser, products::forced(options().f16(tiling % 2 == 1), tiling), all(&kinds));
    }
    for family in ["map_unary", "reduce", "softmax", "norm", "attention"] {
        record(&mut others, &native, options(), |device| drop(Kit::default().filter(family).run(device)));
    }
    record(&mut others, &native, options(), all(&[decoding::LAYERS]));
    record(&mut others, &native, options(), |device| maps(device, &native));
    for f16 in [false, true] {
        record(&mut others, &matrices, products::forced(options().f16(f16), 0), all(&kinds));
    }
    others.retain(|source, _| !portable.contains_key(source));
    [portable, others]
}

/// Translates a shader for each API whose adapters may get it.
fn translate(source: &str) -> Result<(), String> {
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let validated = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    let info = validated.map_err(|error| error.emit_to_string(source))?;
    let options = spv::Options { lang_version: (1, 6), ..Default::default() };
    spv::write_vec(&module, &info, &options, None).map_err(|error| format!("SPIR-V: {error}"))?;
    // Only Vulkan is asked for doubles, and DX12 has no cooperative matrices.
    if source.contains("enable wgpu_f64") {
        return Ok(());
    }
    let options = msl::Options { lang_version: (3, 1), ..Default::default() };
    let (_, entries) =
        msl::write_string(&module, &info, &options, &Default::default()).map_err(|error| format!("MSL: {error}"))?;
    entries
        .entry_point_names
        .into_iter()
        .try_for_each(|name| name.map(drop))
        .map_err(|error| format!("MSL: {error}"))?;
    if source.contains("enable wgpu_cooperative_matrix") {
        return Ok(());
    }
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_4, ..Default::default() };
    let entries = hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None);
    let entries = entries.map_err(|error| format!("HLSL: {error}"))?.entry_point_names;
    entries.into_iter().try_for_each(|name| name.map(drop)).map_err(|error| format!("HLSL: {error}"))
}

fn templates(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { templates(&path) } else { vec![path] };
    paths.flat_map(within).filter(|path| path.extension().is_some_and(|extension| extension == "wgsl")).collect()
}

#[test]
#[ignore = "`cargo xtask shaders` runs it"]
fn every_variant_translates() {
    let (groups, mut faults) = (generate(), Vec::new());
    let folder = std::env::var_os("TENSOR_SHADERS_FOLDER").map(PathBuf::from);
    for (group, shaders) in ["webgpu", "native"].into_iter().zip(&groups) {
        for (index, (source, template)) in shaders.iter().enumerate() {
            let name = format!("{group}-{template}-{index}.wgsl");
            folder.iter().for_each(|folder| fs::write(folder.join(&name), source).unwrap());
            faults.extend(translate(source).err().map(|error| format!("{name}: {error}")));
        }
    }

    // A line that no shader has would be a variant that was not checked.
    let lines: rustc_hash::FxHashSet<&str> =
        groups.iter().flat_map(Shaders::keys).flat_map(|source| source.lines()).collect();
    for path in templates(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
        let text = fs::read_to_string(&path).unwrap();
        for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', '/'])) {
            let first: String = line
                .split('$')
                .enumerate()
                .flat_map(|(at, part)| if at == 0 { ["", part] } else { ["0", &part[1..]] })
                .collect();
            faults.extend(
                (!lines.contains(&*first)).then(|| format!("{}: no shader has {:?}", path.display(), line.trim())),
            );
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    println!("{} shaders translate to SPIR-V, MSL and HLSL", groups[0].len() + groups[1].len());
}
