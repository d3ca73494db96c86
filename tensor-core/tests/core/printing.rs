//! `Display`, against NumPy's `str`.

use tensor_core::prelude::*;

#[test]
fn large_tensors_show_the_ends_of_each_axis() {
    let x = Tensor::arange(0, 2000, 1).unwrap().reshape([2, 10, 100]).unwrap();
    let expected = "\
[[[   0    1    2 ...   97   98   99]
  [ 100  101  102 ...  197  198  199]
  [ 200  201  202 ...  297  298  299]
  ...
  [ 700  701  702 ...  797  798  799]
  [ 800  801  802 ...  897  898  899]
  [ 900  901  902 ...  997  998  999]]

 [[1000 1001 1002 ... 1097 1098 1099]
  [1100 1101 1102 ... 1197 1198 1199]
  [1200 1201 1202 ... 1297 1298 1299]
  ...
  [1700 1701 1702 ... 1797 1798 1799]
  [1800 1801 1802 ... 1897 1898 1899]
  [1900 1901 1902 ... 1997 1998 1999]]]";
    assert_eq!(x.to_string(), expected);
    assert!(format!("{x:#}").contains(" 555"));
}

#[test]
fn long_rows_wrap() {
    let expected = "\
[   0  100  200  300  400  500  600  700  800  900 1000 1100 1200 1300
 1400 1500 1600 1700 1800 1900 2000 2100 2200 2300 2400 2500 2600 2700
 2800 2900]";
    assert_eq!(Tensor::arange(0, 3000, 100).unwrap().to_string(), expected);
}

#[test]
fn floats_line_up_with_as_few_digits_as_identify_them() {
    assert_eq!(Tensor::vector([0.1, f32::NEG_INFINITY, 12.25]).to_string(), "[ 0.1   -inf 12.25]");
    assert_eq!(Tensor::vector([1e-5, 1.0, f32::NAN]).to_string(), "[1.e-05 1.e+00    nan]");
    assert_eq!(format!("{:.3}", Tensor::vector([1.0f32 / 3.0, -20.0])), "[  0.333 -20.000]");
}

#[test]
fn scalars_empty_tensors_and_strings_print() {
    assert_eq!(Tensor::scalar(true).to_string(), "true");
    assert_eq!(Tensor::zeros(&[2, 0], DType::F32).unwrap().to_string(), "[]");
    assert_eq!(Tensor::from_strings(vec!["a\n".into(), "b".into()], &[2]).unwrap().to_string(), r#"["a\n" "b"]"#);
}
