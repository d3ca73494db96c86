//! Files and other libraries' arrays. The bytes are laid out here from each format's specification.

#[cfg(feature = "npy")]
mod npy {
    use tensor_core::prelude::*;
    use tensor_core::{Result, io};

    use crate::assert_fails;

    fn load(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Tensor> {
        let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        let file = tempfile::NamedTempFile::new().unwrap();
        let bytes = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data];
        std::fs::write(&file, bytes.concat()).unwrap();
        io::load_npy(&file)
    }

    #[test]
    fn big_endian_fortran_arrays_load() {
        let x = load(">i2", "True", "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]).unwrap();
        assert_eq!((x.shape(), x.to_vec::<i16>().unwrap()), (&[2, 3][..], vec![1, 2, 3, 4, 5, 256]));
    }

    #[test]
    fn the_long_sizes_of_python_2_load() {
        assert_eq!(load("|u1", "False", "(3L,)", &[1, 2, 3]).unwrap().to_vec::<u8>().unwrap(), [1, 2, 3]);
        assert_eq!(load("|u1", "False", "(1L, 2L)", &[1, 2]).unwrap().shape(), [1, 2]);
    }

    #[test]
    fn a_saved_file_has_the_bytes_that_numpy_writes() {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        for (shape, text) in [(&[][..], "()"), (&[1], "(1,)"), (&[1, 1], "(1, 1)")] {
            io::save_npy(&file, &Tensor::full(shape, 258, DType::I16).unwrap()).unwrap();
            let header = format!("{:117}\n", format!("{{'descr': '<i2', 'fortran_order': False, 'shape': {text}, }}"));
            assert_eq!(
                std::fs::read(&file).unwrap(),
                [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[2, 1]].concat()
            );
        }
    }

    #[test]
    fn entries_that_are_no_tensors_leave_the_others_readable() {
        use std::io::Write;
        let array = |descr: &str| {
            let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': (1,), }}\n");
            [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[7]].concat()
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut zip = zip::ZipWriter::new(file.as_file());
        for (name, contents) in [
            ("objects.npy", array("'|O'")),
            ("dates.npy", array("'<M8[ns]'")),
            ("records.npy", array("[('a', '|u1')]")),
            ("notes.txt", b"hello".into()),
            ("x.npy", array("'|u1'")),
        ] {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&contents).unwrap();
        }
        zip.finish().unwrap();
        let (arrays, archive) = (io::load_npz(&file).unwrap(), io::Archive::open_npz(&file).unwrap());
        assert_eq!((arrays.len(), arrays["x"].item::<u8>().unwrap()), (1, 7));
        assert_eq!(Vec::from_iter(archive.names()), ["dates", "notes.txt", "objects", "records", "x"]);
        assert_fails(archive.read("objects"), "\"objects\": NumPy's type \"|O\"");
    }

    #[test]
    fn bad_files_are_errors() {
        assert_fails(load("<f4", "False", "(1000000,)", &[0; 4]), "but there are 4");
        assert_fails(load("<f4", "False", "(1000000000000,)", &[0; 4]), "over the limit");
        assert_fails(load("<f4", "False", &format!("({})", "1,".repeat(65)), &[0; 4]), "rank 65");
        assert_fails(load("|O", "False", "(1,)", &[0; 8]), "|O");
        assert_fails(load("<f4", "False", &"[".repeat(100), &[0; 4]), "the header is malformed");
        assert_fails(load("<f4", "False", &format!("(1,){}", " ".repeat(10_000)), &[0; 4]), "over the limit of 10000");
        assert!(load("<f4", "False", "(4294967296, 4294967296, 4)", &[0; 4]).is_err());
        assert!(load("<U9999999999999", "False", "(1,)", &[0; 4]).is_err());
        assert_fails(io::load_npy("no such file.npy"), "no such file.npy");
    }

    #[test]
    fn views_scalars_and_strings_survive_saving() {
        let folder = tempfile::tempdir().unwrap();
        let tensors = [
            ("view", &Tensor::arange(0.0f32, 6.0, 1.0).unwrap().reshape([2, 3]).unwrap().t().unwrap()),
            ("scalar", &Tensor::scalar(true)),
            ("empty", &Tensor::zeros(&[0, 2], DType::F16).unwrap()),
            ("text", &Tensor::from_strings(vec!["größe".into(), String::new()], &[2]).unwrap()),
        ];
        io::save_npz(folder.path().join("all.npz"), tensors).unwrap();
        let archive = io::load_npz(folder.path().join("all.npz")).unwrap();
        let path = folder.path().join("one.npy");
        for (name, tensor) in tensors {
            io::save_npy(&path, tensor).unwrap();
            for loaded in [&io::load_npy(&path).unwrap(), &archive[name]] {
                assert_eq!(format!("{loaded:?} {loaded}"), format!("{tensor:?} {tensor}"));
            }
        }
        assert_fails(io::save_npy(&path, &Tensor::zeros(&[1], DType::BF16).unwrap()), "no type bf16");
        assert_eq!(io::load_npy(&path).unwrap().dtype(), DType::String);
    }
}

#[cfg(feature = "safetensors")]
#[test]
fn safetensors_load_and_keep_their_values_when_the_file_changes() {
    use tensor_core::io;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights.safetensors");
    let header = br#"{"__metadata__":{"by":"me"},"w":{"dtype":"I16","shape":[1,2],"data_offsets":[0,4]}}"#;
    let bytes = [&(header.len() as u64).to_le_bytes()[..], header, &[1, 0, 255, 255]].concat();
    std::fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    crate::assert_fails(io::load_safetensors(&path), "weights.safetensors");
    std::fs::write(&path, bytes).unwrap();
    let first = io::load_safetensors(&path).unwrap();
    io::save_safetensors(&path, &first).unwrap();
    let (second, archive) = (io::load_safetensors(&path).unwrap(), io::Archive::open_safetensors(&path).unwrap());
    std::fs::write(&path, []).unwrap();
    crate::assert_fails(archive.read("w"), "has changed since it was opened");
    for contents in [first, second] {
        assert_eq!((contents.tensors["w"].to_string().as_str(), contents.metadata["by"].as_str()), ("[[ 1 -1]]", "me"));
    }
}

#[cfg(feature = "safetensors")]
#[test]
fn a_type_that_we_lack_leaves_the_other_safetensors_readable() {
    use tensor_core::io;

    let file = tempfile::NamedTempFile::new().unwrap();
    let write = |entries: &[(&str, &str, usize, usize)]| {
        let entry = |&(name, dtype, start, end): &(&str, &str, usize, usize)| {
            format!(r#""{name}":{{"dtype":"{dtype}","shape":[2],"data_offsets":[{start},{end}]}}"#)
        };
        let header = format!("{{{}}}", Vec::from_iter(entries.iter().map(entry)).join(","));
        std::fs::write(&file, [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), &[1, 2, 3, 4]].concat())
            .unwrap();
    };
    write(&[("packed", "F4", 0, 1), ("future", "Q3", 1, 2), ("w", "U8", 2, 4)]);
    let tensors = io::load_safetensors(&file).unwrap().tensors;
    assert_eq!((tensors.len(), tensors["w"].to_vec::<u8>().unwrap()), (1, vec![3, 4]));
    crate::assert_fails(io::Archive::open_safetensors(&file).unwrap().read("future"), "the type \"Q3\"");
    write(&[("a", "U16", 0, 4), ("b", "U16", 0, 4)]);
    crate::assert_fails(io::load_safetensors(&file), "lies from 0 to 4, not from 4 on");
    write(&[("a", "F32", 0, 4)]);
    crate::assert_fails(io::load_safetensors(&file), "needs 8 bytes");
}

#[cfg(feature = "image")]
mod images {
    use image::ImageEncoder;
    use tensor_core::io;
    use tensor_core::prelude::*;

    #[test]
    fn channels_and_depth_survive_saving() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("picture.png");
        for (dtype, channels) in [(DType::U8, 1), (DType::U8, 4), (DType::U16, 2), (DType::U16, 3)] {
            let x = Tensor::from_scalars((0..6 * channels).map(|at| at * 1001), dtype, &[2, 3, channels]).unwrap();
            io::save_image(&path, &x).unwrap();
            let loaded = io::load_image(&path).unwrap();
            assert_eq!(format!("{loaded:?} {loaded}"), format!("{x:?} {x}"));
        }
        crate::assert_fails(io::save_image(&path, &Tensor::zeros(&[3, 8, 8], DType::U8).unwrap()), "u8[3, 8, 8]");
    }

    #[test]
    fn a_file_that_is_cut_off_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let pixels = Tensor::from_scalars((0..3072u32).map(|at| at * at / 7), DType::U8, &[32, 32, 3]).unwrap();
        for extension in ["jpg", "png", "webp", "gif", "bmp", "tiff", "ppm"] {
            let path = folder.path().join(format!("picture.{extension}"));
            io::save_image(&path, &pixels).unwrap();
            let mut bytes = std::fs::read(&path).unwrap();
            if extension == "jpg" {
                // A comment that holds an end marker, as a thumbnail does.
                bytes.splice(2..2, [0xff, 0xfe, 0, 4, 0xff, 0xd9]);
            }
            let load = |bytes: &[u8]| std::fs::write(&path, bytes).map(|()| io::load_image(&path)).unwrap();
            assert_eq!(load(&[&bytes, &b"trailer"[..]].concat()).unwrap().shape()[..2], [32, 32]);
            for tenths in 1..10 {
                assert!(load(&bytes[..bytes.len() * tenths / 10]).is_err(), "{tenths} tenths of a {extension}");
            }
        }
    }

    #[test]
    fn exif_orientation_is_applied() {
        let upright = [
            [1, 2, 3, 4, 5, 6],
            [3, 2, 1, 6, 5, 4],
            [6, 5, 4, 3, 2, 1],
            [4, 5, 6, 1, 2, 3],
            [1, 4, 2, 5, 3, 6],
            [4, 1, 5, 2, 6, 3],
            [6, 3, 5, 2, 4, 1],
            [3, 6, 2, 5, 1, 4],
        ];
        for (orientation, pixels) in (1..).zip(upright) {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut encoder = image::codecs::png::PngEncoder::new(&file);
            // One TIFF entry, of tag 0x112.
            let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[orientation], &[0; 7]].concat();
            encoder.set_exif_metadata(exif).unwrap();
            encoder.write_image(&[1, 2, 3, 4, 5, 6], 3, 2, image::ExtendedColorType::L8).unwrap();
            let x = io::load_image(&file).unwrap();
            assert_eq!(x.shape(), if orientation <= 4 { [2, 3, 1] } else { [3, 2, 1] });
            assert_eq!(x.to_vec::<u8>().unwrap(), pixels, "orientation {orientation}");
        }
    }
}

#[cfg(feature = "ndarray")]
#[test]
fn arrays_of_any_layout_convert() {
    use ndarray::{Array1, Array2, ArrayView2, array, s};
    use tensor_core::Tensor;

    let array = array![[1, 2], [3, 4], [5, 6]];
    for own in [array.clone(), array.clone().reversed_axes(), array.slice_move(s![1..2, ..])] {
        let tensor = Tensor::try_from(own.clone()).unwrap();
        assert_eq!(tensor.to_vec::<i32>().unwrap(), own.iter().copied().collect::<Vec<_>>());
        assert_eq!(Array2::<i32>::try_from(&tensor).unwrap(), own);
        assert_eq!(ArrayView2::<i32>::try_from(&tensor).unwrap(), own);
        crate::assert_fails(Array1::<i32>::try_from(&tensor), "does not fit");
    }
}
