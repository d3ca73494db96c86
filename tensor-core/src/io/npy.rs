//! NumPy's `.npy` and `.npz` files.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;

use super::archive::{Archive, Contents};
use super::file::{self, malformed};
use super::npy_header::{Header, MAGIC};
use crate::error::{bail, ensure};
use crate::prelude::*;
use crate::storage::stored::{StoredBytes, StoredReader};
use crate::tensor::construct::byte_count;
use crate::{Result, TensorType};

/// NumPy's code for each type that it shares with us, less the byte order.
const CODES: [(DType, &str); 14] = [
    (DType::F64, "f8"),
    (DType::F32, "f4"),
    (DType::F16, "f2"),
    (DType::I64, "i8"),
    (DType::I32, "i4"),
    (DType::I16, "i2"),
    (DType::I8, "i1"),
    (DType::U64, "u8"),
    (DType::U32, "u4"),
    (DType::U16, "u2"),
    (DType::U8, "u1"),
    (DType::Bool, "b1"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
];

/// Reads a `.npy` file of numbers, bools or strings, in either element order and byte order.
pub fn load_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    file::open(path.as_ref(), |bytes| read(bytes.reader(), bytes.size()))
}

/// Reads the arrays of a `.npz` file, compressed or not. An entry that is no tensor, such as an array of objects or of
/// dates, is left out, with a warning on standard error; [`Archive`] gives an error for it instead.
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    Archive::open_npz(path)?.read_all()
}

pub(super) fn list(file: &StoredBytes) -> Result<Contents> {
    let (mut zip, mut contents) = (zip::ZipArchive::new(file.reader()).map_err(malformed)?, Contents::default());
    for index in 0..zip.len() {
        crate::limits::check()?;
        let name = zip.by_index_raw(index).map_err(malformed)?.name().map_err(malformed)?.into_owned();
        let (zip, array_name) = (zip.clone(), name.strip_suffix(".npy"));
        let is_named_array = array_name.is_some();
        let entry = Box::new(move || read_entry(zip.clone(), index, is_named_array));
        contents.entries.insert(array_name.unwrap_or(&name).into(), entry);
    }
    Ok(contents)
}

fn read_entry(mut zip: zip::ZipArchive<StoredReader>, index: usize, is_named_array: bool) -> Result<Tensor> {
    let mut entry = zip.by_index(index).map_err(malformed)?;
    let (size, mut start) = (entry.size(), Vec::new());
    entry.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start).map_err(malformed)?;
    ensure!(is_named_array || start == MAGIC, Unsupported, "it is not a NumPy array");
    let tensor = read(start.chain(&mut entry), size)?;
    // The checksum is verified at the end of the entry.
    entry.read(&mut [0]).map(|_| tensor).map_err(malformed)
}

/// Writes a `.npy` file.
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let array = Array::of(tensor)?;
    file::save(path.as_ref(), |writer| array.write(writer))
}

/// What a `.npy` file has before the elements of an array of numbers, for one who writes those a part at a time.
pub fn npy_header(dtype: DType, shape: &[usize]) -> Result<Vec<u8>> {
    let (header, mut bytes) = (Array::of(&Tensor::zeros(&[], dtype)?)?.header, Vec::new());
    Header { shape: shape.into(), ..header }.write(&mut bytes).map_err(malformed)?;
    Ok(bytes)
}

/// Writes named tensors as a compressed `.npz` file.
pub fn save_npz<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
) -> Result<()> {
    let entry = |(name, tensor): (_, _)| Ok((format!("{}.npy", AsRef::as_ref(&name)), Array::of(tensor)?));
    let arrays: Vec<(String, Array)> = tensors.into_iter().map(entry).collect::<Result<_>>()?;
    file::save(path.as_ref(), |writer| {
        let mut archive = zip::ZipWriter::new(writer);
        for (name, array) in arrays {
            archive.start_file(name, SimpleFileOptions::default().large_file(true))?;
            let mut buffered = io::BufWriter::new(&mut archive);
            array.write(&mut buffered)?;
            buffered.flush()?;
        }
        Ok(archive.finish().map(drop)?)
    })
}

/// Reads a file that claims to have `size` bytes.
fn read(mut reader: impl Read, size: u64) -> Result<Tensor> {
    let (Header { code, is_fortran, mut shape }, header_size) = Header::read(&mut reader)?;
    if is_fortran {
        shape.reverse();
    }
    let kind = code.strip_prefix(['<', '>', '|', '=']).unwrap_or(&code);
    let elements = Elements { reader, size: size.saturating_sub(header_size), is_big_endian: code.starts_with('>') };
    let width = |letter: char| kind.strip_prefix(letter)?.parse().ok().filter(|&width| width > 0);
    let tensor = match (CODES.iter().find(|(_, known)| *known == kind), width('U'), width('S')) {
        (Some(&(dtype, _)), ..) => elements.numbers(dtype, &shape)?,
        (_, Some(width), _) => elements.strings(DType::U32, width, &shape)?,
        (_, _, Some(width)) => elements.strings(DType::U8, width, &shape)?,
        _ => bail!(Unsupported, "NumPy's type {code:?} is not an element type"),
    };
    if is_fortran { tensor.permute((0..shape.len()).rev().collect::<Vec<_>>()) } else { Ok(tensor) }
}

/// What follows the header.
struct Elements<R> {
    reader: R,
    size: u64,
    is_big_endian: bool,
}

impl<R: Read> Elements<R> {
    fn numbers(mut self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        crate::limits::check_tensor(&TensorType::new(dtype, shape))?;
        let (needed, size) = (byte_count(dtype, shape)? as u64, self.size);
        ensure!(size >= needed, Format, "{dtype}{shape:?} needs {needed} bytes, but there are {size}");
        Tensor::read_by(dtype, shape, |target| {
            self.reader.read_exact(target).map_err(malformed)?;
            if self.is_big_endian {
                let parts = if dtype.is_real() { 1 } else { 2 };
                target.chunks_exact_mut(dtype.size() / parts).for_each(<[u8]>::reverse);
            }
            Ok(())
        })
    }

    /// Strings of UTF-32 or of bytes, as `unit` says, padded with zeros to one width.
    fn strings(self, unit: DType, width: usize, shape: &[usize]) -> Result<Tensor> {
        let units = self.numbers(unit, &[shape, &[width]].concat())?;
        crate::limits::check_room(((units.len() / width) as u64).saturating_mul(size_of::<String>() as u64))?;
        let trimmed = |text: String| text.trim_end_matches('\0').to_owned();
        let of_bytes = |text: &[u8]| String::from_utf8(text.into()).ok().map(trimmed);
        let of_letters = |text: &[u32]| text.iter().copied().map(char::from_u32).collect::<Option<_>>().map(trimmed);
        let texts: Option<Vec<String>> = match unit {
            DType::U8 => units.as_slice()?.chunks(width).map(of_bytes).collect(),
            _ => units.as_slice()?.chunks(width).map(of_letters).collect(),
        };
        let Some(texts) = texts else { bail!(Unsupported, "a string is not valid Unicode") };
        Tensor::from_strings(texts, shape)
    }
}

/// A tensor that NumPy can hold.
struct Array {
    header: Header,
    /// The tensor itself, or the padded letters of its strings.
    elements: Tensor,
}

impl Array {
    fn of(tensor: &Tensor) -> Result<Self> {
        let (code, elements) = match CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) {
            Some((dtype, code)) => (format!("{}{code}", if dtype.size() == 1 { '|' } else { '<' }), tensor.clone()),
            None if tensor.dtype() == DType::String => {
                let strings = tensor.to_strings()?;
                let width = strings.iter().map(|text| text.chars().count()).fold(1, usize::max);
                let padded = strings.iter().flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(width));
                (
                    format!("<U{width}"),
                    Tensor::from_scalars(padded.map(u32::from), DType::U32, &[strings.len(), width])?,
                )
            }
            None => bail!(DType, "NumPy has no type {}: cast the tensor first", tensor.dtype()),
        };
        Ok(Self { header: Header { code, is_fortran: false, shape: tensor.shape().into() }, elements })
    }

    fn write(&self, writer: &mut impl Write) -> io::Result<()> {
        self.header.write(writer)?;
        file::write_elements(&self.elements, writer)
    }
}
