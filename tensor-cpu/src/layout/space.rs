//! Loops over several operands at once, with as few axes as their strides allow.

use smallvec::SmallVec;

/// One stride for each operand.
pub(crate) type Strides = SmallVec<[isize; 8]>;

/// Nested axes, outermost first, each with a stride for every operand.
#[derive(Clone)]
pub(crate) struct Space {
    operands: usize,
    sizes: SmallVec<[usize; 6]>,
    strides: SmallVec<[isize; 24]>,
}

impl Space {
    #[inline]
    pub fn new(operands: usize) -> Self {
        Self { operands, sizes: SmallVec::new(), strides: SmallVec::new() }
    }

    /// The starts of the lanes along `axis` in each of `views`, whose other axes have the same sizes.
    pub fn lanes(axis: usize, views: &[super::View]) -> Self {
        let mut lanes = Self::new(views.len());
        for other in (0..views[0].rank()).filter(|&other| other != axis) {
            lanes.push(views[0].shape[other], |operand| views[operand].strides[other]);
        }
        lanes
    }

    /// Adds an innermost axis. It joins the one before it if every operand runs on from one into the other.
    #[inline]
    pub fn push(&mut self, size: usize, stride_of: impl Fn(usize) -> isize) {
        if size == 1 {
            return;
        }
        let end = self.strides.len();
        (0..self.operands).for_each(|operand| self.strides.push(stride_of(operand)));
        if let Some(outer_size) = self.sizes.last_mut() {
            let (outer, inner) = self.strides[end - self.operands..].split_at_mut(self.operands);
            if outer.iter().zip(&*inner).all(|(&outer, &inner)| outer == inner.wrapping_mul(size as isize)) {
                outer.copy_from_slice(inner);
                *outer_size *= size;
                return self.strides.truncate(end);
            }
        }
        self.sizes.push(size);
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    /// The number of positions.
    #[inline]
    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    #[inline]
    pub fn size(&self, axis: usize) -> usize {
        self.sizes[axis]
    }

    /// The same strides, with another size for one axis.
    pub fn resized(&self, axis: usize, size: usize) -> Self {
        let mut space = self.clone();
        space.sizes[axis] = size;
        space
    }

    #[inline]
    pub fn stride(&self, axis: usize, operand: usize) -> isize {
        self.strides[axis * self.operands + operand]
    }

    /// Whether an operand moves by `stride` from each position to the next.
    pub fn continues(&self, operand: usize, mut stride: isize) -> bool {
        (0..self.rank()).rev().all(|axis| {
            let fits = self.stride(axis, operand) == stride;
            stride *= self.sizes[axis] as isize;
            fits
        })
    }

    /// Takes out an axis, and gives its size and strides.
    #[inline]
    pub fn remove(&mut self, axis: usize) -> (usize, Strides) {
        let strides = Strides::from_slice(&self.strides[axis * self.operands..][..self.operands]);
        self.strides.copy_within((axis + 1) * self.operands.., axis * self.operands);
        self.strides.truncate(self.strides.len() - self.operands);
        (self.sizes.remove(axis), strides)
    }

    /// Takes out the innermost axis. With none left, gives one of size 1.
    #[inline]
    pub fn pop(&mut self) -> (usize, Strides) {
        match self.rank() {
            0 => (1, Strides::from_elem(0, self.operands)),
            rank => self.remove(rank - 1),
        }
    }

    /// An operand's offset at the `index`th position in row-major order.
    #[inline]
    pub fn offset(&self, mut index: usize, operand: usize) -> isize {
        let mut offset = 0;
        for axis in (1..self.rank()).rev() {
            offset += (index % self.sizes[axis]) as isize * self.stride(axis, operand);
            index /= self.sizes[axis];
        }
        if self.rank() == 0 { 0 } else { offset + index as isize * self.stride(0, operand) }
    }
}
