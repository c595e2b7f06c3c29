//! Text against the answers of Python and NumPy.

use super::*;
use crate::kernels::DType;
use crate::tensor::Tensor;

#[test]
fn tensors_print_as_python_and_numpy_do() {
    let counting = |shape: &[usize]| {
        Tensor::new(shape, (0..shape.iter().product::<usize>() as i32).collect()).unwrap()
    };
    for (tensor, expected) in [
        (Tensor::from(true), "True"),
        (5.0f32.into(), "5.0"),
        (0.1f32.into(), "0.1"),
        ((407443.0f32 + 0.625).into(), "407443.62"),
        (1e20.into(), "1e+20"),
        (1e15.into(), "1000000000000000.0"),
        ((-1e-5).into(), "-1e-05"),
        (vec![true, true].into(), "[ True  True]"),
        (vec![1.0, -2.25, f64::NAN].into(), "[ 1.   -2.25   nan]"),
        (vec![1.0 / 3.0, 100.0].into(), "[  0.33333333 100.        ]"),
        (vec![1e-5f32, 1.2345678].into(), "[9.9999997e-06 1.2345678e+00]"),
        (vec![f64::NAN, 1e100, 1e-5].into(), "[    nan 1.e+100 1.e-005]"),
        (counting(&[2, 0]), "[]"),
        (counting(&[2, 2, 1]), "[[[0]\n  [1]]\n\n [[2]\n  [3]]]"),
        (counting(&[1001]), "[   0    1    2 ...  998  999 1000]"),
        (counting(&[1001, 1]), "[[   0]\n [   1]\n [   2]\n ...\n [ 998]\n [ 999]\n [1000]]"),
        (
            counting(&[26]),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]",
        ),
    ] {
        assert_eq!(tensor.to_string(), expected);
    }
}

#[test]
fn formats_give_what_python_gives() {
    for (spec, tensor, expected) in [
        ("8.3f", Tensor::from(1.23456f32), "   1.235"),
        ("+.0f", 2.5.into(), "+2"),
        (".1e", 12345.into(), "1.2e+04"),
        (".1%", 0.314.into(), "31.4%"),
        ("g", 1e-5.into(), "1e-05"),
        ("#.3g", 100.0.into(), "100."),
        (".3", 123.0.into(), "1.23e+02"),
        ("z.1f", (-0.01).into(), "0.0"),
        ("08,.1F", f64::NEG_INFINITY.into(), "-0000INF"),
        ("08,d", 1234.into(), "0,001,234"),
        ("#_X", (-0xabcde).into(), "-0XA_BCDE"),
        ("é^6", 42.into(), "éé42éé"),
        ("*=+5b", 2.into(), "+**10"),
        ("", true.into(), "True"),
        (">3", true.into(), "  1"),
        (".1f", vec![1.0, -20.0].into(), "[  1.0 -20.0]"),
    ] {
        let spec = FormatSpec::parse(spec).unwrap();
        spec.check(tensor.dtype()).unwrap();
        assert_eq!(spec.apply(tensor.array()), expected);
    }
    assert_eq!(FormatSpec::parse("*>4.2s").unwrap().apply_text("été").unwrap(), "**ét");
}

#[test]
fn formats_that_do_not_apply_are_refused() {
    for spec in [".f", "ff", ",x", "1001", ".99999999999999999999999f", "é"] {
        assert!(FormatSpec::parse(spec).is_err(), "{spec}");
    }
    for (spec, dtype) in [("d", DType::Float32), (".2", DType::Int32), ("s", DType::Int64)] {
        assert!(FormatSpec::parse(spec).unwrap().check(dtype).is_err(), "{spec}");
    }
    assert!(FormatSpec::parse(".2f").unwrap().apply_text("x").is_err());
}
