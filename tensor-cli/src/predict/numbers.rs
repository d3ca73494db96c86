//! Numbers as people and spreadsheets write them.

use tensor_core::Scalar;

/// What stands for a missing value, in any case, as pandas, R, SQL and spreadsheets write it.
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"];

/// How far the full-width forms of ASCII's signs and digits lie from them.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;

/// The sign before a number's fraction.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Decimal {
    /// As in 1,234.5
    #[value(alias = ".")]
    Point,
    /// As in 1.234,5
    #[value(alias = ",")]
    Comma,
    /// Nothing shows which, so 1,234 is ambiguous. But 1.234 is taken as any program would take it.
    #[value(skip)]
    LikelyPoint,
    /// Nothing shows which, in a kind of file that often has commas. Both 1,234 and 1.234 are ambiguous.
    #[value(skip)]
    Unknown,
}

pub fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(text.trim()))
}

/// Whether a text is a finite number, with either decimal sign.
pub fn is_number(text: &str) -> bool {
    readings(text).iter().flatten().any(|number| number.to_f64().is_finite())
}

fn plain(text: &str) -> Option<Scalar> {
    let integer = text.parse().map(Scalar::Int).or_else(|_| text.parse().map(Scalar::UInt));
    integer.ok().or_else(|| text.parse().ok().map(Scalar::Float))
}

/// The number that a text is with a decimal point, and with a decimal comma.
fn readings(text: &str) -> [Option<Scalar>; 2] {
    let usual = |letter: char| match letter {
        '\u{2212}' => '-',
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(letter) - FULL_WIDTH_OFFSET).unwrap_or(letter),
        _ => letter,
    };
    let text = String::from_iter(text.trim().chars().map(usual));
    // Accountants write a negative number as (5) or 5-.
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (sign, digits) = match bracketed.or(text.strip_suffix('-')).or(text.strip_prefix('-')) {
        Some(digits) => ("-", digits),
        None => ("", text.as_str()),
    };
    [('.', ','), (',', '.')].map(|(decimal, thousands)| {
        let (whole, fraction) = digits.split_at(digits.find(decimal).unwrap_or(digits.len()));
        let parts_groups = |letter: char| letter == thousands || letter.is_whitespace() || "'\u{2019}".contains(letter);
        let groups = Vec::from_iter(whole.split(parts_groups));
        let is_group = |group: &&str| group.len() == 3 && group.bytes().all(|digit| digit.is_ascii_digit());
        let starts_well = (1..=3).contains(&groups[0].len()) && !groups[0].trim_start_matches('+').starts_with('0');
        let is_grouped_well = groups.len() == 1 || starts_well && groups[1..].iter().all(is_group);
        plain(&format!("{sign}{}{}", groups.concat(), fraction.replacen(decimal, ".", 1))).filter(|_| is_grouped_well)
    })
}

impl Decimal {
    /// The sign that some cells need, if none needs the other.
    pub fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut needs = cells.filter(|cell| cell.contains(['.', ','])).filter_map(|cell| match readings(cell) {
            [Some(_), None] => Some(Self::Point),
            [None, Some(_)] => Some(Self::Comma),
            _ => None,
        });
        needs.next().filter(|first| needs.all(|other| other == *first))
    }

    /// A text's number, or `None` for a missing value. An error says what the text is instead.
    pub fn read(self, text: &str) -> Result<Option<Scalar>, &'static str> {
        if (matches!(self, Self::Point | Self::LikelyPoint) || !text.contains('.'))
            && let Some(number) = plain(text)
        {
            return Ok(Some(number));
        }
        if is_missing(text) {
            return Ok(None);
        }
        if let Ok(truth) = text.trim().to_ascii_lowercase().parse::<bool>() {
            return Ok(Some(truth.into()));
        }
        match (self, readings(text)) {
            (_, [None, None]) => Err("is not a number"),
            (Self::Point, [None, _]) => Err("has a decimal comma, where the table has points"),
            (Self::Comma, [_, None]) => Err("has a decimal point, where the table has commas"),
            (Self::Point, [number, _]) | (Self::Comma, [_, number]) | (_, [number, None] | [None, number]) => {
                Ok(number)
            }
            (Self::LikelyPoint, [number, _]) if !text.contains(',') => Ok(number),
            (_, [number, _]) if !text.contains(['.', ',']) => Ok(number),
            _ => Err("may have a fraction or thousands: give --decimal point or --decimal comma"),
        }
    }
}
