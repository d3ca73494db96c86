//! Encoding and decoding of the floats of eight bits and fewer.

use super::DType;

/// Which codes stand for something other than a finite number.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds infinity and NaN.
    Ieee,
    /// The top code of each sign is NaN.
    TopIsNan,
    /// The code of negative zero is NaN.
    NegativeZeroIsNan,
    /// None: out-of-range values saturate.
    None,
}

/// A format with a sign bit, an exponent and a mantissa.
#[derive(Clone, Copy)]
pub(super) struct Format {
    mantissa: i32,
    bias: i32,
    sign: u8,
    specials: Specials,
}

impl Format {
    pub(super) fn of(dtype: DType) -> Self {
        let (mantissa, bias, specials) = match dtype {
            DType::F8E4M3FN => (3, 7, Specials::TopIsNan),
            DType::F8E4M3FNUZ => (3, 8, Specials::NegativeZeroIsNan),
            DType::F8E5M2 => (2, 15, Specials::Ieee),
            DType::F8E5M2FNUZ => (2, 16, Specials::NegativeZeroIsNan),
            DType::F6E2M3 => (3, 1, Specials::None),
            DType::F6E3M2 => (2, 3, Specials::None),
            DType::F4E2M1 => (1, 1, Specials::None),
            other => unreachable!("{other} is not a signed minifloat"),
        };
        Self { mantissa, bias, sign: 1 << (dtype.bits() - 1), specials }
    }

    fn max_code(self) -> u8 {
        match self.specials {
            Specials::Ieee => self.sign - 1 - (1 << self.mantissa),
            Specials::TopIsNan => self.sign - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign - 1,
        }
    }

    pub(super) fn max(self) -> f64 {
        self.decode(self.max_code())
    }

    pub(super) fn decode(self, code: u8) -> f64 {
        let magnitude = code & (self.sign - 1);
        let value = if self.specials == Specials::NegativeZeroIsNan && code == self.sign {
            return f64::NAN;
        } else if self.specials == Specials::Ieee && magnitude == self.max_code() + 1 {
            f64::INFINITY
        } else if magnitude > self.max_code() {
            f64::NAN
        } else {
            let exponent = i32::from(magnitude >> self.mantissa).max(1);
            let steps = i32::from(magnitude) - ((exponent - 1) << self.mantissa);
            libm::ldexp(steps.into(), exponent - self.bias - self.mantissa)
        };
        if code & self.sign == 0 { value } else { -value }
    }

    /// Rounds to nearest, ties to even. Overflow gives infinity, else NaN, else the largest value.
    pub(super) fn encode(self, value: f64) -> u8 {
        let sign = if value.is_sign_negative() { self.sign } else { 0 };
        let exponent = libm::ilogb(value).clamp(1 - self.bias, 64);
        let steps = libm::ldexp(value.abs(), self.mantissa - exponent).round_ties_even();
        let magnitude = steps + f64::from((exponent + self.bias - 1) << self.mantissa);
        let overflows = magnitude > f64::from(self.max_code());
        match self.specials {
            Specials::Ieee if value.is_nan() => sign | (self.sign - 2),
            Specials::TopIsNan if value.is_nan() => sign | (self.sign - 1),
            Specials::Ieee | Specials::TopIsNan if overflows => sign | (self.max_code() + 1),
            Specials::NegativeZeroIsNan if value.is_nan() || overflows => self.sign,
            Specials::NegativeZeroIsNan if magnitude == 0.0 => 0,
            Specials::None if value.is_nan() => sign ^ self.sign,
            Specials::None if overflows => sign | self.max_code(),
            _ => sign | magnitude as u8,
        }
    }
}

const E8M0_BIAS: i32 = 127;

pub(super) fn decode_e8m0(code: u8) -> f64 {
    if code == u8::MAX { f64::NAN } else { libm::ldexp(1.0, i32::from(code) - E8M0_BIAS) }
}

/// Rounds to the nearest power of two, ties upward. Anything out of range is NaN.
pub(super) fn encode_e8m0(value: f64) -> u8 {
    if !(value > 0.0 && value.is_finite()) {
        return u8::MAX;
    }
    let (fraction, exponent) = libm::frexp(value);
    u8::try_from(exponent - i32::from(fraction < 0.75) + E8M0_BIAS).unwrap_or(u8::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finite_code_round_trips_and_the_maximum_is_the_published_one() {
        use DType::*;
        let maxima = [
            (F8E4M3FN, 448.0),
            (F8E4M3FNUZ, 240.0),
            (F8E5M2, 57344.0),
            (F8E5M2FNUZ, 57344.0),
            (F6E2M3, 7.5),
            (F6E3M2, 28.0),
            (F4E2M1, 6.0),
        ];
        for (dtype, max) in maxima {
            let format = Format::of(dtype);
            assert_eq!(format.max(), max);
            for code in (0..=u8::MAX >> (8 - dtype.bits())).filter(|&code| !format.decode(code).is_nan()) {
                assert_eq!(format.encode(format.decode(code)), code, "{dtype}");
            }
        }
    }

    #[test]
    fn ties_go_to_the_even_mantissa() {
        let format = Format::of(DType::F4E2M1);
        let rounded = [0.25, 0.75, 2.5, 3.5, 5.0, 100.0].map(|x| format.decode(format.encode(x)));
        assert_eq!(rounded, [0.0, 1.0, 2.0, 4.0, 4.0, 6.0]);
    }
}
