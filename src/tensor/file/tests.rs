//! Tensor files as programs and people write them.

use std::io::Cursor;

use zip::write::SimpleFileOptions;

use super::*;
use crate::kernels::{Array, DType, for_dtype};
use crate::tensor::convert;

fn read(name: &str, bytes: &[u8]) -> Result<Contents, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    read_file(&folder.path().join(name))
}

fn describe(loaded: Result<Loaded, String>) -> String {
    match loaded.and_then(Loaded::into_tensor).map(Tensor::into_array) {
        Ok(array) => format!("{:?}", Tensor::from_array(array).unwrap()).replace('\n', ""),
        Err(cause) => cause,
    }
}

/// Checks that what is read from `bytes`, or the refusal, contains `expected`.
#[track_caller]
fn check(name: &str, bytes: impl AsRef<[u8]>, expected: &str) {
    let found = match read(name, bytes.as_ref()) {
        Ok(Contents::One(loaded)) => describe(Ok(loaded)),
        Ok(Contents::Named(entries, _)) => {
            let lines = entries.into_iter().map(|(name, entry)| name + ": " + &describe(entry));
            lines.collect::<Vec<_>>().join("; ")
        }
        Err(error) => error.to_string(),
    };
    assert!(found.contains(expected), "expected {expected}, found {found}");
}

fn random_tensor(rng: &mut fastrand::Rng, dtype: DType) -> Tensor {
    let shape: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(..4)).collect();
    if dtype.is_complex() {
        let [real, imaginary] = [(); 2].map(|()| random_reals(rng, dtype.part(), &shape));
        return Tensor::from_array(Array::complex([real.array(), imaginary.array()]).unwrap())
            .unwrap();
    }
    random_reals(rng, dtype, &shape)
}

fn random_reals(rng: &mut fastrand::Rng, dtype: DType, shape: &[usize]) -> Tensor {
    for_dtype!(dtype, T => {
        let special = [0.0, -0.0, f64::NAN, f64::INFINITY, -f64::INFINITY, f32::MAX.into()];
        let mut element = || {
            let special = Array::from_vec(&[], vec![rng.choice(special).unwrap()]).unwrap();
            let random = <T as crate::kernels::Scalar>::from_register(rng.u64(..));
            match convert(&special, dtype) {
                Ok(special) if rng.bool() || random.partial_cmp(&random).is_none() => {
                    special.as_slice().unwrap()[0]
                }
                _ => random,
            }
        };
        Tensor::new::<T>(shape, (0..shape.iter().product()).map(|_| element()).collect()).unwrap()
    })
}

fn bits(tensor: &Tensor) -> (DType, &[usize], &[u8]) {
    (tensor.dtype(), tensor.shape(), tensor.array().as_bytes().unwrap())
}

#[test]
fn what_is_written_reads_back_exactly() {
    let (mut rng, folder) = (fastrand::Rng::with_seed(3), tempfile::tempdir().unwrap());
    for _ in 0..20 {
        let names = ["m/\"é\"\n", "dtype", "data", "shape", "z.npy"].map(String::from);
        let mut dtypes = DType::ALL;
        rng.shuffle(&mut dtypes);
        let tensors = dtypes.map(|dtype| random_tensor(&mut rng, dtype));
        let tensors: Vec<_> = names.into_iter().zip(tensors).collect();
        for path in ["a.npz", "a.safetensors", "a.json"].map(|name| folder.path().join(name)) {
            save_tensors(&path, &tensors).unwrap();
            let back = load_tensors(&path).unwrap();
            assert_eq!(back.len(), tensors.len());
            for (name, tensor) in &tensors {
                assert_eq!(bits(&back.iter().find(|(n, _)| n == name).unwrap().1), bits(tensor));
            }
        }
        for (_, tensor) in &tensors {
            for path in ["a.npy", "a.json", "a.npz"].map(|name| folder.path().join(name)) {
                tensor.save(&path).unwrap();
                assert_eq!(bits(&Tensor::load(&path).unwrap()), bits(tensor));
            }
            let path = folder.path().join("a.csv");
            assert_eq!(tensor.save(&path).is_ok(), tensor.shape().len() <= 2);
            if tensor.shape().len() <= 2 && !tensor.is_empty() {
                let Ok(Contents::One(back)) = read_file(&path) else { panic!() };
                let back = convert(&back.fit_rank(tensor.shape().len()).array, tensor.dtype());
                assert_eq!(bits(&Tensor::from_array(back.unwrap()).unwrap()), bits(tensor));
            }
        }
    }
}

#[test]
fn literals() {
    for (text, expected) in [
        ("3", "int32[] 3"),
        (" -1e-3 ", "float32[] -0.001"),
        (".5", "float32[] 0.5"),
        ("[True, false,]", "bool[2] [ True False]"),
        ("[nan, -inf, Infinity]", "float32[3] [ nan -inf  inf]"),
        ("[[1, 2.5]]", "float32[1, 2] [[1.  2.5]]"),
        ("[[], []]", "float32[2, 0] []"),
        ("[9007199254740993, 1.0]", "int64[2] [9007199254740993                1]"),
        ("1e39", "float64[] 1e+39"),
        ("[1, -2.5e-1+2j, 3j]", "complex64[3] [ 1.  +0.j -0.25+2.j  0.  +3.j]"),
        ("1e999", "column 1: 1e999 does not fit in float64"),
        (
            "[[1, 2], [3]]",
            "column 10: the lists are ragged: this one has 1 element, but the first has 2",
        ),
        ("[[1], 2]", "column 7: the lists are ragged: a list belongs here"),
        ("[1, [2]]", "column 5: the lists are ragged: a number belongs here"),
        ("[1 2]", "column 4: expected `,` or `]`, but found `2`"),
        ("1,5", "column 2: expected nothing more, but found `,`"),
        ("", "column 1: expected a number or a list, but the text ends"),
    ] {
        assert_eq!(describe(parse_literal(text)), expected);
    }
}

#[test]
fn conversions_change_no_value() {
    for (text, dtype, expected) in [
        ("[2.0, -0.0]", DType::Int32, "int32[2] [2 0]"),
        ("[1, 0.0]", DType::Bool, "bool[2] [ True False]"),
        ("[[0, 1], [2.5, 0]]", DType::Int64, "2.5 at index [1, 0] is not a whole number"),
        ("[0, 2147483648]", DType::Int32, "2147483648 at index [1] does not fit in int32"),
        ("9223372036854775808", DType::Int64, "does not fit in int64"),
        ("-9223372036854775809", DType::Int64, "does not fit in int64"),
        ("nan", DType::Int32, "nan is not a whole number"),
        ("2", DType::Bool, "2 is not 0 or 1"),
        ("18446744073709551615", DType::UInt64, "uint64[] 18446744073709551615"),
        ("18446744073709551616", DType::UInt64, "does not fit in uint64"),
        ("[3, -1]", DType::UInt8, "-1 at index [1] does not fit in uint8"),
        ("65520", DType::Float16, "does not fit in float16"),
        ("1+2j", DType::Float64, "(1+2j) is not real"),
    ] {
        let found =
            describe(convert(&parse_literal(text).unwrap().array, dtype).map(Loaded::typed));
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn json_files() {
    for (text, expected) in [
        (
            "\u{feff}{\"a\": {\"b\": [NaN]},\r\n\"c\": \"inf\"}",
            "a/b: float32[1] [nan]; c: float32[] inf",
        ),
        (r#"{"s": "x", "l": [{}], "n": null, "ok": 1}"#, "`null` is not a number; ok: int32[] 1"),
        (r#"{"data": [[1], [0]], "dtype": "uint8"}"#, "uint8[2, 1][[1] [0]]"),
        (r#"{"dtype": "int32", "shape": [], "data": [1.5]}"#, "not a whole number"),
        (r#"{"dtype": "int32", "shape": [3], "data": [1]}"#, "holds 3 elements, but `data` has 1"),
        (r#"{"dtype": "int32", "shape": [2, 1], "data": [[1, 2]]}"#, "nested as [1, 2]"),
        (r#"{"dtype": "int32", "shape": [1e9, 1e9, 0], "data": []}"#, "past the limit"),
        (r#"{"dtype": "int32", "data": [1], "order": "F"}"#, "`order` is one field too many"),
        (
            r#"{"dtype": "complex64", "data": [[1, 2], [0, "inf"]]}"#,
            "complex64[2] [1. +2.j 0.+infj]",
        ),
        (r#"{"dtype": "complex64", "data": [1, 2, 3]}"#, "must be `[re, im]`"),
        (r#"{"a": {"b": 1}, "a/b": 2}"#, "two tensors are named `a/b`"),
        ("[[1, 2],\n [3]]", "line 2, column 2: the lists are ragged"),
        ("[1,000]", "leading zero"),
        ("[1, 2", "the text ends"),
        (&"[".repeat(100_000), "limit of 100 levels"),
        (" ", "it is empty"),
    ] {
        check("a.json", text, expected);
    }
}

#[test]
fn tables_as_people_save_them() {
    for text in [
        "1,2.5\n3,4",
        "\u{feff},\r\na,b\r\n1,2.5\r\n\r\n# one, two\r\n3,4\r\n,\r\n,\r\n",
        "a,b\r1,2.5\r3,4\r",
        "sep=;\nx, in m;y\n1;2.5\n3;4\n;\n",
        "1\t2.5\n3\t4\n",
        "1,\t2.5\n3,\t4\n",
        "# made by savetxt\n  1.0e+00   2.5\n  3 4  \n",
        "\"a\nb\",\"c\",\n\"1\", \"2.5\",\n+3 , 4.,\n",
    ] {
        check("a.csv", text, "float32[2, 2][[1.  2.5] [3.  4. ]]");
    }
    for (text, expected) in [
        ("x\n1\n2\n", "int32[2, 1]"),
        ("1,,3\n4,5,6", "row 1, column 2: the cell is empty"),
        ("1,2,\n4,5,6", "row 1, column 3: the cell is empty"),
        ("1\t2\n3\t\n", "row 2, column 2: the cell is empty"),
        ("1\n\"\"\n3", "row 2, column 1: the cell is empty"),
        ("5,6\r\n\r\n1,2\r\n3\r\n", "row 4, column 2: the row has 1 cell, but row 1 has 2"),
        ("1;1,5\n2;3", "row 1, column 2: `1,5` is ambiguous"),
        ("\"1.234,5\",2", "row 1, column 1: `1.234,5` is ambiguous"),
        ("1,000\n2,500", "row 1, column 2: `000` may be the end"),
        ("1,x\n2,3", "row 1, column 2: `x` is not a number"),
        ("NA\n2", "row 1, column 1: `NA` is not a number"),
        (",a\n0,1.5", "index=False"),
        ("0,1\n0.5,1.5", "row 1, column 1: the row may be a header"),
        ("0,1\n7,0.5\n9,2.25\n", "may be a header"),
        ("0;1;2\n7;5;3\n", "may be a header"),
        ("\"0\",\"1\"\nTrue,False\n", "may be a header"),
        ("0\n0.5\n2.25\n", "may be a header"),
        ("2019,2020\n1.5,2.5\n", "may be a header"),
        ("400,410,420\n0.1,0,0.3\n", "may be a header"),
        ("2019,2020,2021\n0.5,1.0,2.5\n", "may be a header"),
        (",0,1\n0,0.5,1.5\n", "`header=False, index=False`"),
        ("0,1,2\n3,4,5\n", "int32[2, 3][[0 1 2] [3 4 5]]"),
        ("0,1,2\n", "int32[1, 3] [[0 1 2]]"),
        ("0\n1\n0\n", "int32[3, 1][[0] [1] [0]]"),
        ("0.0,1\n0.5,2\n", "float32[2, 2][[0.  1. ] [0.5 2. ]]"),
        ("a,b\n0,1\n7,5\n", "int32[2, 2][[0 1] [7 5]]"),
        ("a,b\n1,2\n,\n3,4\n", "row 3, column 1: the row is empty"),
        ("a;b\r\n;\r\n3;4\r\n", "row 2, column 1: the row is empty"),
        ("\t\n3\t4\n", "row 1, column 1: the row is empty"),
        ("x\r\n1\r\n\r\n3\r\n", "row 3, column 1: the row is empty"),
        ("\n1\r\r\n3\r\r\n\n", "int32[2, 1][[1] [3]]"),
        ("missing\n2", "`missing` is not a number"),
        ("Report,\n\na,b\n1,2", "no title above it"),
        ("Report,\n1,2", "the header or title in row 1 has 1"),
        ("a,b\n", "no numbers"),
    ] {
        check("a.csv", text, expected);
    }
}

#[test]
fn a_table_that_starts_as_a_header_would_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.csv");
    for (tensor, text, back) in [
        (Tensor::new(&[2, 2], vec![0, 1, 7, 5]), "+0,1\n7,5\n", [0, 1, 7, 5]),
        (Tensor::new(&[2, 2], vec![false, true, true, false]), "+0,1\n1,0\n", [0, 1, 1, 0]),
        (Tensor::new(&[2, 2], vec![0, 1, 2, 3]), "0,1\n2,3\n", [0, 1, 2, 3]),
    ] {
        tensor.unwrap().save(&path).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
        assert_eq!(Tensor::load(&path).unwrap().as_slice(), Some(&back[..]));
    }
}

#[test]
fn a_note_is_kept_apart_from_the_tensors() {
    let folder = tempfile::tempdir().unwrap();
    let tensors = [("a".into(), Tensor::scalar(1)), ("b".into(), Tensor::scalar(2f64))];
    for path in ["a.npz", "a.safetensors", "a.json"].map(|name| folder.path().join(name)) {
        for tensors in [&tensors[..], &[]] {
            prepare_save(&path, tensors, Some("{\"é\": 1}")).unwrap().commit().unwrap();
            let (back, note) = load_with_note(&path).unwrap();
            assert_eq!(format!("{back:?}"), format!("{tensors:?}"));
            assert_eq!(note.as_deref(), Some("{\"é\": 1}"));
        }
    }
}

#[test]
fn a_file_that_is_saved_again_while_it_is_read_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = unchanged(file.path(), |_| std::fs::write(&file, "new").map_err(io_cause));
    assert_eq!(read, Err("it changed while it was read".into()));
}

#[test]
fn long_narrow_tensors_are_widened_whole() {
    let values = Vec::from_iter((0..150_001).map(|at| at % 251));
    let bytes = Vec::from_iter(values.iter().flat_map(|&value| (value as u16).to_le_bytes()));
    let Ok(Contents::One(back)) = read("a.npy", &npy("'<u2'", "False", "(150001,)", &bytes)) else {
        panic!()
    };
    assert_eq!(back.into_tensor().unwrap().widened().unwrap().as_slice::<i32>(), Some(&values[..]));
}

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn numpy_files() {
    let table: [(&str, &str, &str, &[u8], &str); 13] = [
        ("'|i1'", "True", "(2L, 3L)", &[1, 4, 2, 5, 3, 250], "[[ 1  2  3] [ 4  5 -6]]"),
        ("'>u2'", "False", "(1,)", &[255, 1], "uint16[1] [65281]"),
        ("'<f2'", "False", "()", &[0, 0xc1], "float16[] -2.5"),
        ("'<f8'", "True", "(0, 3)", &[], "float64[0, 3] []"),
        ("'<u8'", "False", "()", &[255; 8], "uint64[] 18446744073709551615"),
        ("'>c8'", "True", "(1, 1)", &[63, 128, 0, 0, 192, 0, 0, 0], "complex64[1, 1] [[1.-2.j]]"),
        ("'|b1'", "False", "()", &[2], "not as 0 or 1"),
        ("'|O'", "False", "()", &[], "pickled"),
        ("[('a', '<f4')]", "False", "()", &[], "records"),
        ("'<f4'", "False", "(100000, 100000)", &[], "truncated"),
        ("'<f4'", "False", "(4294967296, 4294967296)", &[], "past the limit"),
        ("'<f4'", "False", "(-1,)", &[], "invalid shape"),
        ("'|u1'", "False", "()", &[1, 2], "data after"),
    ];
    for (descr, fortran, shape, data, expected) in table {
        check("a.npy", npy(descr, fortran, shape, data), expected);
    }
    check("a.npy", b"PK\x03\x04", "zip archive");
    check("a.npz", npy("", "", "", &[]), "`.npy` file");
}

#[test]
fn compressed_archives() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let zeros = npy("'|u1'", "False", "(5000,)", &[0; 5000]);
    for (name, bytes) in [("s.npy", npy("'<U1'", "False", "()", &[0; 4])), ("x.npy", zeros)] {
        archive.start_file(name, SimpleFileOptions::DEFAULT).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    let bytes = archive.finish().unwrap().into_inner();
    check("a.npz", &bytes, "which netc lacks; x: uint8[5000] [0 0 0 ... 0 0 0]");
    check("a.npz", &bytes[..bytes.len() / 2], "truncated");
    // The last entry of the directory has its checksum at 16 and its inflated size at 24.
    let entry = bytes.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    for (field, expected) in [(16, "checksum"), (24, "past the limit")] {
        let mut bytes = bytes.clone();
        bytes[entry + field + 3] ^= 0x70;
        check("a.npz", bytes, expected);
    }
}

#[test]
fn safetensors_files() {
    let file = |dtype: &str, shape: &str, end: u64, data: &[u8]| {
        let info = format!(r#""dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]"#);
        let header = format!(r#"{{"__metadata__":{{}},"w":{{{info}}}}}"#);
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
    };
    for (bytes, expected) in [
        (file("BF16", "[1]", 2, &[0x20, 0xc0]), "w: float32[1] [-2.5]"),
        (file("BOOL", "[]", 1, &[7]), "not as 0 or 1"),
        (file("F8_E4M3", "[]", 1, &[7]), "F8_E4M3"),
        (file("F32", "[2]", 4, &[0; 4]), "header is damaged"),
        (file("U8", "[99999999999]", 99_999_999_999, &[]), "truncated"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "Git LFS"),
    ] {
        check("a.safetensors", bytes, expected);
    }
    // Each of these headers puts the data at another alignment, and one of them can be mapped.
    let (folder, mut mapped) = (tempfile::tempdir().unwrap(), 0);
    for padding in 0..4 {
        let path = folder.path().join(format!("{padding}.safetensors"));
        let shape = format!("[]{}", " ".repeat(padding));
        std::fs::write(&path, file("F32", &shape, 4, &1.5f32.to_le_bytes())).unwrap();
        // SAFETY: the file is this test's own.
        #[allow(unsafe_code)]
        let tensors = unsafe { super::map_tensors(&path) }.unwrap();
        let array = tensors[0].1.array();
        assert_eq!(array.as_slice(), Some(&[1.5f32][..]));
        mapped += usize::from(!array.is_writable());
    }
    assert_eq!(mapped, 1);
}

#[test]
fn damaged_files_are_refused_or_read_without_a_panic() {
    let (mut rng, folder) = (fastrand::Rng::with_seed(4), tempfile::tempdir().unwrap());
    let tensor = Tensor::new(&[2, 2], vec![1.5f32, -2.0, f32::NAN, 1e20]).unwrap();
    for name in ["a.npy", "a.npz", "a.safetensors", "a.json", "a.csv"] {
        tensor.save(folder.path().join(name)).unwrap();
        let clean = std::fs::read(folder.path().join(name)).unwrap();
        let refused = (0..300).filter(|_| {
            let mut bytes = clean.clone();
            for _ in 0..rng.usize(1..4) {
                let byte =
                    [rng.u8(..), *rng.choice(b"09[]{}\",\r\n\0\xff").unwrap()][rng.usize(..2)];
                bytes[rng.usize(..clean.len())] = byte;
            }
            read(name, &bytes).is_err()
        });
        assert!(refused.count() > 0, "{name}");
    }
}
