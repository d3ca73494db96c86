//! Makes one module serve engines with relaxed SIMD and without it.
//!
//! An engine refuses a whole module for one instruction that it lacks. So where `tensor-cpu` could use a relaxed
//! instruction, it calls a function in plain SIMD that is exported under that instruction's name. This inlines those
//! calls, and lists the places in a last section. `tensor-web/js/relaxed.ts` writes the instructions over them where
//! the engine has relaxed SIMD.
//!
//! The section holds three LEB128 numbers for each place: its distance from the end of the one before or from the
//! module's start, its length, and the SIMD opcode.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{CodeSection, CustomSection, Encode, Function, Module, ValType};
use wasmparser::{FunctionBody, Operator, Parser, Payload, Validator, WasmFeatures};

const SECTION: &str = "relaxed-simd";
const OPCODES: [(&str, usize); 2] = [("f32x4_relaxed_madd", 0x105), ("i32x4_relaxed_dot_i8x16_i7x16_add", 0x113)];
/// Each of those takes so many vectors.
const OPERANDS: u32 = 3;

/// A function that a relaxed instruction may stand in for.
#[derive(Clone)]
struct Plain<'a> {
    opcode: usize,
    /// It has no branches, and no locals but its operands.
    operators: Vec<Operator<'a>>,
}

impl<'a> Plain<'a> {
    fn new(opcode: usize, body: &FunctionBody<'a>) -> Result<Self> {
        let mut operators = body.get_operators_reader()?.into_iter().collect::<Result<Vec<_>, _>>()?;
        operators.pop();
        let is_straight = !operators.iter().any(|operator| matches!(operator, Operator::End | Operator::Return));
        ensure!(is_straight && body.get_locals_reader()?.get_count() == 0, "it has branches or locals");
        Ok(Self { opcode, operators })
    }

    /// What does the same as a call, with the caller's locals from `first` on.
    fn inlined(&self, first: u32) -> Vec<Operator<'a>> {
        let operands = (first..first + OPERANDS).rev().map(|local_index| Operator::LocalSet { local_index });
        let moved = self.operators.iter().map(|operator| match *operator {
            Operator::LocalGet { local_index } => Operator::LocalGet { local_index: first + local_index },
            Operator::LocalSet { local_index } => Operator::LocalSet { local_index: first + local_index },
            Operator::LocalTee { local_index } => Operator::LocalTee { local_index: first + local_index },
            _ => operator.clone(),
        });
        operands.chain(moved).collect()
    }
}

struct Inliner<'a> {
    /// By their indices.
    plain: HashMap<u32, Plain<'a>>,
    /// How many parameters each of the module's own functions has.
    parameters: Vec<u32>,
    /// For each function so far, the places in its body and their opcodes.
    places: Vec<Vec<(Range<usize>, usize)>>,
}

impl<'a> Inliner<'a> {
    fn new(wasm: &'a [u8]) -> Result<Self> {
        let types = plain_validator().validate_all(wasm).context("the module needs more than plain SIMD")?;
        let (types, bodies) = (types.as_ref(), bodies(wasm)?);
        let imported = types.function_count() - bodies.len() as u32;
        let count = |index| types[types.core_function_at(index)].unwrap_func().params().len() as u32;
        let parameters = (imported..types.function_count()).map(count).collect();

        let mut plain = HashMap::new();
        for payload in Parser::new(0).parse_all(wasm) {
            let Payload::ExportSection(exports) = payload? else { continue };
            for export in exports {
                let export = export?;
                if let Some(&(name, opcode)) = OPCODES.iter().find(|(name, _)| *name == export.name) {
                    let function = Plain::new(opcode, &bodies[(export.index - imported) as usize]);
                    plain.insert(export.index, function.with_context(|| format!("cannot inline {name}"))?);
                }
            }
        }
        Ok(Self { plain, parameters, places: Vec::new() })
    }

    fn called(&self, operator: &Operator) -> Option<Plain<'a>> {
        let Operator::Call { function_index } = operator else { return None };
        self.plain.get(function_index).cloned()
    }
}

impl Reencode for Inliner<'_> {
    type Error = Infallible;

    fn parse_function_body(&mut self, section: &mut CodeSection, body: FunctionBody) -> Result<(), Error> {
        let operators = body.get_operators_reader()?.into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut locals = Vec::new();
        for group in body.get_locals_reader()? {
            let (count, kind) = group?;
            locals.push((count, self.val_type(kind)?));
        }
        let first_free = self.parameters[self.places.len()] + locals.iter().map(|(count, _)| count).sum::<u32>();
        if operators.iter().any(|operator| self.called(operator).is_some()) {
            locals.push((OPERANDS, ValType::V128));
        }
        let (mut function, mut places) = (Function::new(locals), Vec::new());
        for operator in operators {
            let Some(plain) = self.called(&operator) else {
                function.instruction(&self.instruction(operator)?);
                continue;
            };
            let start = function.byte_len();
            for operator in plain.inlined(first_free) {
                function.instruction(&self.instruction(operator)?);
            }
            places.push((start..function.byte_len(), plain.opcode));
        }
        section.function(&function);
        self.places.push(places);
        Ok(())
    }
}

fn plain_validator() -> Validator {
    Validator::new_with_features(WasmFeatures::default() - WasmFeatures::RELAXED_SIMD)
}

fn bodies(wasm: &[u8]) -> Result<Vec<FunctionBody<'_>>> {
    let mut bodies = Vec::new();
    for payload in Parser::new(0).parse_all(wasm) {
        if let Payload::CodeSectionEntry(body) = payload? {
            bodies.push(body);
        }
    }
    Ok(bodies)
}

/// The module with those calls inlined and listed.
pub fn prepared(wasm: &[u8]) -> Result<Vec<u8>> {
    let (mut inliner, mut module) = (Inliner::new(wasm)?, Module::new());
    inliner.parse_core_module(&mut module, Parser::new(0), wasm)?;

    let (mut list, mut last_end) = (Vec::new(), 0);
    for (body, places) in bodies(module.as_slice())?.into_iter().zip(inliner.places) {
        let start = body.range().start;
        for (place, opcode) in places {
            for number in [start + place.start - last_end, place.len(), opcode] {
                number.encode(&mut list);
            }
            last_end = start + place.end;
        }
    }
    module.section(&CustomSection { name: SECTION.into(), data: list.into() });
    Ok(module.finish())
}
