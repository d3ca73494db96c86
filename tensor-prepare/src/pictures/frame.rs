//! Scaling a picture, and putting it in the centre of a frame.

use tensor_core::internal::ensure;
use tensor_core::prelude::*;

use super::{Fit, PictureSettings};
use crate::Result;

/// The most pixels of a scaled picture. A thin strip that must cover a frame would otherwise take gigabytes.
const MOST_PIXELS: usize = 1 << 27;

impl PictureSettings {
    /// The height and width that a picture is scaled to, for a `target`.
    fn scaled_size(&self, picture: [usize; 2], target: [usize; 2]) -> [usize; 2] {
        // A product before the quotient keeps a whole result whole, which matters where the fraction is dropped.
        let scaled_by = |new: usize, old: usize| picture.map(|side| side as f64 * new as f64 / old as f64);
        let [by_height, by_width] = [0, 1].map(|axis| scaled_by(target[axis], picture[axis]));
        let (smaller, larger) = if by_height < by_width { (by_height, by_width) } else { (by_width, by_height) };
        let sides = match (self.fit, self.longest) {
            (Fit::Stretch, _) => return target,
            (Fit::Letterbox, _) => smaller.map(f64::round),
            (Fit::Crop, Some(most)) if larger[0].max(larger[1]) > most as f64 => {
                scaled_by(most, picture[0].max(picture[1])).map(f64::round)
            }
            (Fit::Crop, _) => larger,
        };
        sides.map(|side| (side as usize).max(1))
    }

    /// `[channels, height, width]` with values from 0 to `white`, in a frame. A side of it that is `None` is the scaled
    /// picture's.
    ///
    /// As in Pillow, the width is scaled first, and whole levels stay whole after each axis. A classifier's choice between
    /// two close classes can turn on that.
    pub(super) fn framed(&self, planes: &Tensor, white: f64, frame: [Option<usize>; 2]) -> Result<Tensor> {
        let picture = [planes.shape()[1], planes.shape()[2]];
        let target = self.resize.unwrap_or([0, 1].map(|axis| frame[axis].unwrap_or(picture[axis])));
        let scaled = self.scaled_size(picture, target);
        let is_modest = scaled[0].saturating_mul(scaled[1]) <= MOST_PIXELS;
        ensure!(is_modest, Limit, "a picture of {picture:?} would be scaled to {scaled:?}, which is too large");
        let (mut planes, mut padding) = (planes.clone(), [(0, 0); 2]);
        for axis in [1, 0] {
            let (have, mut sizes) = (scaled[axis], [planes.shape()[1], planes.shape()[2]]);
            let want = frame[axis].unwrap_or(have);
            let spare = have.abs_diff(want);
            sizes[axis] = have;
            planes = planes.resize(sizes, self.filter)?;
            if have > want {
                let start =
                    if self.crops_at_even { (spare as f64 / 2.0).round_ties_even() as usize } else { spare / 2 };
                planes = planes.narrow(axis + 1, start, want)?;
            } else {
                padding[axis] = (spare / 2, spare - spare / 2);
            }
            // Floats have no levels, and may be brighter than white.
            if have != picture[axis] && white > 1.0 {
                planes = planes.lazy().add(0.5)?.floor()?.clamp(0.0, white)?.eval()?;
            }
        }
        if padding == [(0, 0); 2] { Ok(planes) } else { planes.pad(padding, f64::from(self.fill) / 255.0 * white) }
    }
}
