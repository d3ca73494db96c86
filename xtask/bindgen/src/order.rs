//! Puts a module's similar functions side by side, which makes it over a tenth smaller once gzipped.
//!
//! The instances of one generic function differ in a few bytes. Gzip looks back only 32 KiB, so it finds that only if they
//! are neighbours.

use std::convert::Infallible;

use anyhow::Result;
use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{CodeSection, FunctionSection, Module};
use wasmparser::{CodeSectionReader, FunctionSectionReader, Parser, Payload, TypeRef};

struct Reorder {
    /// The module's own functions in their new order, each as its old place among them.
    order: Vec<usize>,
    /// The new index of each function. The imported ones come first, and keep theirs.
    indices: Vec<u32>,
}

impl Reencode for Reorder {
    type Error = Infallible;

    fn function_index(&mut self, old: u32) -> Result<u32, Error> {
        Ok(self.indices[old as usize])
    }

    fn parse_function_section(&mut self, new: &mut FunctionSection, old: FunctionSectionReader) -> Result<(), Error> {
        let types = old.into_iter().collect::<Result<Vec<_>, _>>()?;
        for &place in &self.order {
            new.function(types[place]);
        }
        Ok(())
    }

    fn parse_code_section(&mut self, new: &mut CodeSection, old: CodeSectionReader) -> Result<(), Error> {
        let bodies = old.into_iter().collect::<Result<Vec<_>, _>>()?;
        self.order.clone().into_iter().try_for_each(|place| self.parse_function_body(new, bodies[place].clone()))
    }
}

pub fn sorted(wasm: &[u8]) -> Result<Vec<u8>> {
    let (mut imported, mut bodies) = (0, Vec::new());
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    imported += usize::from(matches!(import?.ty, TypeRef::Func(_)));
                }
            }
            Payload::CodeSectionEntry(body) => bodies.push(body.as_bytes()),
            _ => {}
        }
    }
    let order = crate::likeness::chain(&bodies);
    let mut indices = Vec::from_iter(0..u32::try_from(imported + bodies.len())?);
    for (new, &old) in order.iter().enumerate() {
        indices[imported + old] = (imported + new) as u32;
    }
    let mut module = Module::new();
    Reorder { order, indices }.parse_core_module(&mut module, Parser::new(0), wasm)?;
    Ok(module.finish())
}
